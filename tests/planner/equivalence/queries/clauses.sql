-- Joins
SELECT * FROM a JOIN b USING (k, j)
SELECT * FROM a LEFT JOIN b USING (j, k) RIGHT JOIN c USING (k)
SELECT k, a.k, b.k, c.k FROM a RIGHT JOIN b USING (k) LEFT JOIN c USING (k)
SELECT k, a.k, b.k, c.k FROM a RIGHT JOIN (b LEFT JOIN c USING (k)) USING (k)
SELECT k, a.k, b.k, c.k FROM a LEFT JOIN (b RIGHT JOIN c USING (k)) USING (k)
SELECT * FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) WHERE k > 1
SELECT k, count(*) FROM a FULL JOIN b USING (k) JOIN c USING (k) GROUP BY k
SELECT * FROM a JOIN (SELECT m AS k FROM b) USING (k)
SELECT * FROM a RIGHT JOIN (SELECT m AS "K" FROM b) USING (k)
SELECT count(*) FROM p, a JOIN b USING (k) WHERE pid = k
SELECT count(*) FROM c, a RIGHT JOIN b USING (k)
SELECT * FROM a NATURAL JOIN (SELECT j, k, 1 AS one FROM b)
SELECT * FROM (SELECT k, s FROM a) NATURAL FULL JOIN (SELECT k, d FROM b)
SELECT * FROM a NATURAL LEFT JOIN n
SELECT * FROM a NATURAL JOIN (SELECT * REPLACE (1 AS id) FROM n)
SELECT * FROM a NATURAL JOIN (VALUES (1), (2)) v(k)
SELECT * FROM a JOIN range(3) v(k) USING (k)
SELECT * FROM a SEMI JOIN b USING (k) ANTI JOIN c USING (j)
SELECT * FROM a NATURAL ANTI JOIN n
SELECT id, k FROM a SEMI JOIN b ON a.k < b.k AND a.j = 1
SELECT id FROM a ANTI JOIN b ON a.k = b.k AND a.j = 1
SELECT id FROM a ANTI JOIN e ON true
SELECT a.id, b.id FROM a LEFT JOIN b ON false
SELECT a.id, b.id FROM a LEFT JOIN b ON a.k > 2 AND b.k > 2
SELECT a.id, e.id FROM a FULL JOIN e ON a.k = e.k AND a.j = 1
SELECT a.id, b.id FROM a ASOF JOIN b ON a.k >= b.id WHERE b.j > 0
SELECT a.id, b.id FROM a ASOF LEFT JOIN b ON a.j = b.j AND a.id >= b.id WHERE a.k > 0
SELECT * FROM a ASOF JOIN c USING (j, id)
SELECT x.id, y.id FROM (FROM a ORDER BY id) x POSITIONAL JOIN (FROM b ORDER BY id) y WHERE x.k > 1
SELECT x.k FROM (a JOIN p ON k = pid) x WHERE x.parent = 1
SELECT * FROM (a JOIN p ON k = pid) x(u, v) WHERE v > 1
SELECT a.id, x.* FROM a, LATERAL (SELECT b.id FROM b WHERE b.k = a.k ORDER BY b.id LIMIT 1) x
SELECT a.id, x.n FROM a LEFT JOIN LATERAL (SELECT count(*) AS n FROM b WHERE b.k = a.k) x ON true WHERE n = 0
SELECT id, y FROM a, (SELECT k + 1 AS x), (SELECT x * 2 AS y)
SELECT id, i FROM a, range(a.j) r(i)
SELECT id, generate_series FROM a, generate_series(1, (SELECT max(id) FROM c)) WHERE k = generate_series
SELECT id, v.* FROM a, (VALUES (k), (j)) v(x)
SELECT a.id, x FROM a JOIN (VALUES (1, 'a'), (2, 'b')) v(k, x) ON a.k = v.k
SELECT * FROM (VALUES ((SELECT max(k) FROM a)), (NULL))
SELECT n.id, key FROM n, json_each(to_json(st))
SELECT count(*) FROM a x JOIN a y ON x.k = y.j JOIN a z ON z.k = y.j WHERE x.s = 'a'
-- Subqueries
SELECT id FROM a WHERE k > ALL (SELECT k FROM e) AND j >= ANY (SELECT j FROM b WHERE b.k = a.k)
SELECT id FROM a WHERE EXISTS (FROM b WHERE b.k = a.k AND NOT EXISTS (FROM c WHERE c.j = a.j AND c.k = b.j))
SELECT id, ARRAY(SELECT id FROM b WHERE b.k = a.k ORDER BY id DESC) FROM a
SELECT ARRAY(SELECT DISTINCT k FROM b ORDER BY 1), ARRAY(SELECT id FROM c UNION SELECT id FROM b ORDER BY id)
SELECT ARRAY(SELECT id FROM b ORDER BY s, id LIMIT 3)
SELECT (SELECT k FROM e), (SELECT count(*) FROM e), EXISTS (FROM e)
SELECT id FROM a ORDER BY (SELECT count(*) FROM b WHERE b.k = a.k), id
SELECT (SELECT max(j) FROM b WHERE b.k = a.k) AS x, count(*) FROM a GROUP BY x
SELECT (SELECT max(j) FROM b WHERE b.k = a.k), count(*) FROM a GROUP BY (SELECT max(j) FROM b WHERE b.k = a.k)
SELECT DISTINCT (SELECT max(j) FROM b WHERE b.k = a.k) FROM a ORDER BY (SELECT max(j) FROM b WHERE b.k = a.k)
SELECT k FROM a GROUP BY k HAVING sum(j) > (SELECT avg(j) FROM b WHERE b.k = a.k)
SELECT id FROM a WHERE k IN (SELECT j FROM b WHERE b.s = a.s UNION SELECT a.j)
SELECT id FROM a WHERE k IN (VALUES (1), (2))
SELECT CASE (SELECT max(k) FROM b) WHEN 1 THEN 'a' WHEN k THEN 'b' END, (SELECT min(k) FROM b) BETWEEN 0 AND k FROM a
SELECT nullif((SELECT max(k) FROM b), k), id FROM a
SELECT (SELECT max(j) FROM b WHERE b.k = a.k) + 1 FROM a GROUP BY (SELECT max(j) FROM b WHERE b.k = a.k)
-- CTEs
WITH a AS (SELECT k + 1 AS k FROM a) SELECT * FROM a
WITH unused AS (FROM nowhere) SELECT k FROM a
WITH w AS (FROM a) SELECT * FROM (WITH w AS (SELECT k FROM w WHERE k > 1) FROM w), w
WITH w AS MATERIALIZED (FROM a), v AS NOT MATERIALIZED (FROM w WHERE k > 0) SELECT count(*) FROM v, v x WHERE v.k = 1
WITH w AS (SELECT random() AS r FROM c) SELECT count(*) FROM w JOIN w x USING (r)
WITH w AS (SELECT k FROM b) SELECT id, (SELECT count(*) FROM w WHERE w.k = a.k) FROM a
SELECT id, (WITH w AS (FROM b WHERE b.k = a.k) SELECT count(*) FROM w, w x) FROM a
SELECT id, (WITH w AS (SELECT a.k AS z) SELECT max(z) FROM w, b a) FROM a
WITH w AS (FROM a) SELECT k FROM w UNION SELECT j FROM w ORDER BY 1 LIMIT 3
(WITH w AS (FROM a) SELECT x.k FROM w, w x USING SAMPLE 0) UNION ALL (WITH w AS (FROM b) SELECT k FROM w)
WITH RECURSIVE t AS (SELECT pid, 0 AS depth FROM p WHERE parent IS NULL UNION ALL SELECT p.pid, depth + 1 FROM p JOIN t ON parent = t.pid) SELECT depth, count(*) FROM t JOIN a ON k = pid GROUP BY 1
WITH RECURSIVE t(x) AS (SELECT 1::BIGINT UNION SELECT j FROM t JOIN a ON k = x) FROM t WHERE x > 1
WITH RECURSIVE t(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM t WHERE x IN (SELECT k FROM a)) SELECT count(*) FROM t
WITH RECURSIVE t(x, y) AS (SELECT k, j FROM a UNION SELECT x + 1, y FROM (FROM t WHERE x < 4)) SELECT x FROM t
WITH RECURSIVE w AS (FROM a), t(x) AS (SELECT 1::BIGINT UNION SELECT j FROM t, w WHERE k = x) FROM t
WITH RECURSIVE a AS (SELECT k FROM a UNION SELECT k + 1 FROM a WHERE k < 7) FROM a
WITH RECURSIVE t AS (SELECT k FROM a UNION SELECT k FROM b) FROM t WHERE k > 1
WITH RECURSIVE t(x, y) USING KEY (x) AS (SELECT pid, 0 FROM p UNION ALL SELECT t.x, r.y + 1 FROM t JOIN recurring.t r USING (x) WHERE r.y < t.x) FROM t
WITH RECURSIVE t(x) AS (SELECT id FROM c UNION ALL SELECT x + 10 FROM t WHERE x < 20 UNION ALL SELECT 1 WHERE false) FROM a
SELECT id, (WITH RECURSIVE t(x) AS (SELECT a.j UNION SELECT parent FROM p, t WHERE pid = x) SELECT count(*) FROM t) FROM a
-- Set operations
SELECT k FROM a UNION SELECT m FROM b UNION ALL SELECT f FROM c
SELECT k, s FROM a INTERSECT ALL SELECT k, s FROM b
SELECT k FROM a EXCEPT ALL SELECT k FROM b EXCEPT SELECT k FROM e
SELECT k FROM a INTERSECT SELECT k FROM b UNION ALL SELECT k FROM c
SELECT k, s FROM a UNION ALL BY NAME SELECT d, s, j FROM b
SELECT s FROM (SELECT k, s FROM a UNION BY NAME SELECT j AS K, d FROM b) WHERE k > 1
SELECT k, j FROM a UNION BY NAME SELECT j, id FROM b ORDER BY id, k, j LIMIT 5
SELECT k + 1, j FROM a UNION ALL BY NAME SELECT k + 1 FROM b
SELECT k + 1 FROM a UNION SELECT j FROM b ORDER BY k + 1
SELECT k FROM a UNION SELECT j FROM b ORDER BY j
SELECT k, j FROM a UNION SELECT j, k FROM b ORDER BY a.k, 2
SELECT k AS x, j AS x FROM a UNION SELECT j, k FROM b ORDER BY ALL
SELECT s FROM a UNION ALL SELECT s FROM b ORDER BY s COLLATE NOACCENT LIMIT 3
(SELECT id FROM a ORDER BY id LIMIT 2) UNION ALL (SELECT id FROM b ORDER BY id DESC LIMIT 2) ORDER BY 1 LIMIT 1 + 2
SELECT NULL UNION ALL SELECT d FROM a UNION ALL SELECT NULL FROM b
SELECT '2020-01-01' FROM c UNION SELECT d FROM a
VALUES (1), (2) UNION SELECT k FROM a
-- Windows
SELECT id, sum(k) OVER w, lag(j, 1, k) OVER w, first_value(s IGNORE NULLS) OVER w FROM a WINDOW w AS (PARTITION BY j ORDER BY id)
SELECT id, sum(m) OVER (ORDER BY id ROWS BETWEEN id % 2 PRECEDING AND 1 FOLLOWING EXCLUDE CURRENT ROW) FROM a
SELECT id, count(DISTINCT k) FILTER (j > 0) OVER (ORDER BY d RANGE INTERVAL 1 DAY PRECEDING) FROM a
SELECT id, list(id ORDER BY id DESC) OVER (ORDER BY k GROUPS 1 PRECEDING), ntile(2) OVER (ORDER BY id) FROM a
SELECT a.id FROM a JOIN b USING (k) QUALIFY row_number() OVER (PARTITION BY k ORDER BY a.id, b.id) = 1
SELECT DISTINCT ON (k, 2) id, j FROM a ORDER BY k, j, id DESC
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY k DESC), mode() WITHIN GROUP (ORDER BY id), string_agg(s, ',' ORDER BY id) FROM a WHERE id < 2
-- Pivots, summaries and samples
PIVOT (SELECT k, j, m FROM a) ON j USING sum(m)
PIVOT (SELECT k, j FROM a) ON j
PIVOT (SELECT k, s FROM a) ON s;
PIVOT a ON j IN (1, 2) USING sum(m) AS t, count(*) GROUP BY k
PIVOT a ON j IN (SELECT j FROM b WHERE j > 0 ORDER BY j) USING count(*) GROUP BY s
PIVOT a JOIN p ON k = pid ON flag, j USING count(*) GROUP BY parent ORDER BY parent
WITH w AS (SELECT k, s FROM a) SELECT * FROM (PIVOT w ON k) WHERE s > 'a'
SELECT * FROM (SELECT k, j, m FROM a) PIVOT (sum(m) FOR j IN (1, 2 AS two)) x WHERE x.k > 0
SELECT * FROM a PIVOT (count(*) FOR j IN (1, 2) GROUP BY k) JOIN b USING (k)
WITH w AS (SELECT k, j, s FROM a) SELECT "1" FROM w PIVOT (count(*) FOR j IN (1)), w x WHERE x.s = 'b'
UNPIVOT a ON k, j INTO NAME what VALUE amount
UNPIVOT (SELECT id, k, j FROM a) ON COLUMNS(* EXCLUDE id)
SELECT id, amount FROM a UNPIVOT INCLUDE NULLS (amount FOR what IN (k, j)) WHERE what = 'j'
SELECT column_name, min, max, count FROM (SUMMARIZE c)
SELECT column_name, column_type, null_percentage FROM (SUMMARIZE SELECT a.k, b.s FROM a JOIN b USING (j))
WITH w AS (SELECT k, j FROM a) SELECT column_name, max FROM (SUMMARIZE w), w WHERE k = 1
SELECT column_name, column_type FROM (DESCRIBE SELECT k + 1, s FROM a)
SELECT count(*) FROM a USING SAMPLE 3 ROWS
SELECT count(*) FROM a TABLESAMPLE 100 PERCENT (bernoulli) JOIN b USING (k) WHERE a.j > 0
SELECT count(*) FROM (SELECT * FROM a) TABLESAMPLE reservoir(4 ROWS) REPEATABLE (1)
WITH w AS (FROM a) SELECT count(*) FROM w TABLESAMPLE 2 ROWS
-- Expressions that must be printed back as they were meant
SELECT id FROM a ORDER BY ALL LIMIT 3
SELECT id FROM a ORDER BY 1 + 0, NULL::INT, id LIMIT 3
SELECT DISTINCT ON (1) k FROM a ORDER BY 1 LIMIT 3
SELECT DISTINCT ON (k + 1) k + 1, id FROM a ORDER BY k + 1, id
SELECT DISTINCT k FROM a ORDER BY k + 1 LIMIT 3
SELECT k FROM (SELECT DISTINCT k FROM a ORDER BY k NULLS FIRST LIMIT 3)
SELECT id, list(k) OVER (ORDER BY id ROWS 1 PRECEDING) FROM a WHERE id < 5 ORDER BY sum(j) OVER (ORDER BY id), id LIMIT 2
SELECT id FROM a WHERE (k, j) > (1, 2) OR (k, j) IN ((0, 1), (4, NULL))
SELECT id, d AT TIME ZONE 'Asia/Tokyo', INTERVAL (k) DAY, s || k, k ** 2, @k, k! IS NULL FROM a WHERE k >= 0
SELECT id, -(-1), 2 - -1, (-1)::VARCHAR, -1 ** 2, (-1) ** 2, -(k ** 2), (-k) ** 2, (-128)::TINYINT, (-2).abs() FROM a
SELECT id, 1e2, 1.0, 1.50, 100000000000000000000, 1e-2, 0.1 + 0.2, x'41', b'01', '\x41'::BLOB, 'a''b', E'a\tb', N'x' FROM c
SELECT id, NOT k IS NULL, (NOT k > 1) IS NULL, (k > 1) = (j > 1), (k IN (1)) IN (true), (k BETWEEN 1 AND 2)::INT, (s LIKE 'a')::INT FROM a
SELECT id, (s || 'x') COLLATE NOCASE = 'AX', (s COLLATE NOCASE.NOACCENT) = 'E', l[1:2], l[:-:-1], (l || l)[3], (SELECT l)[1] FROM a JOIN n USING (id)
SELECT id, k::DECIMAL(10, 3), [k]::BIGINT[1], {'a b': k}::STRUCT("a b" TEXT), MAP([id], [s])::MAP(TEXT, TEXT), d::TIMESTAMP(0), s::VARCHAR(1) FROM a
SELECT trim(BOTH 'a' FROM s), position('a' IN s), substring(s FROM 2), overlay(s PLACING 'x' FROM 1) IS NULL, s NOT ILIKE 'A' ESCAPE '$' FROM a
SELECT * FROM a JOIN b ON a.k = b.k AND a.s = 'a' AND b.s = 'A' WHERE a.k IS NULL OR true
SELECT a.id FROM a WHERE false UNION ALL SELECT count(*) FROM b WHERE NULL
