-- Subqueries in FROM
SELECT x, y, count(*) FROM (SELECT k AS x, k AS y FROM a) GROUP BY ROLLUP (x, y)
SELECT y, k + 1, count(*) FROM (SELECT k, k + 1 AS y FROM a) GROUP BY GROUPING SETS ((k), (y))
SELECT x, y, grouping(x), grouping(y) FROM (SELECT k AS x, k AS y FROM a) GROUP BY CUBE (x, y)
SELECT x, y, grouping(x, y) FROM (SELECT k AS x, k AS y FROM a) GROUP BY x, y
SELECT id, (SELECT sum(y) FROM (SELECT a.k AS y FROM b)) FROM a
SELECT id, (SELECT sum(y) FROM (SELECT a.k + 1 AS y FROM b)) FROM a
SELECT id, (SELECT sum(y) FROM (SELECT a.j AS y FROM b UNION ALL SELECT j FROM c)) FROM a
SELECT id, (SELECT count(*) FROM (SELECT a.j AS y FROM b UNION ALL SELECT j FROM c) GROUP BY y ORDER BY 1 LIMIT 1) FROM a
SELECT a.id, x.one, x.z FROM a LEFT JOIN (SELECT k, 1 AS one, coalesce(j, 0) AS z FROM b) x USING (k)
SELECT y, (SELECT max(j) FROM b WHERE b.k = y) FROM (SELECT k + 1 AS y FROM a) GROUP BY y
SELECT x FROM (SELECT 2 AS x, id FROM a) ORDER BY x, id
SELECT x || 'b', typeof(x), typeof(z) FROM (SELECT 'a' AS x, NULL AS z FROM a)
SELECT list_transform([1, 2], lambda k: k + y) FROM (SELECT k + 1 AS y FROM a)
SELECT list_transform([1, 2], lambda x: x + y[1]) FROM (SELECT list_transform([k], lambda x: x * 2) AS y FROM a)
SELECT struct_pack(y), {'q': y}, row(y, 1), alias(y) FROM (SELECT k + 1 AS y FROM a)
SELECT list(id) FROM (SELECT id FROM a ORDER BY id DESC)
SELECT * FROM (SELECT id FROM a ORDER BY id DESC) LIMIT 3
SELECT count(*) FROM (SELECT random() AS r FROM a) WHERE r = r
SELECT a.id, x.id FROM a LEFT JOIN (SELECT * FROM b WHERE k IN (SELECT k FROM c)) x USING (j)
SELECT a.id, b.id FROM a LEFT JOIN (b JOIN c ON b.k = c.k AND EXISTS (FROM p WHERE pid = b.j)) ON a.j = b.j
SELECT id, (SELECT count(*) FROM b LEFT JOIN (SELECT * FROM c WHERE c.j = a.j) x ON x.k = b.k) FROM a
SELECT id, (SELECT count(*) FROM b ANTI JOIN (SELECT * FROM c WHERE c.j < a.j) x ON x.k = b.k) FROM a
-- Unread columns
SELECT count(*) FROM (SELECT DISTINCT k, j FROM a)
SELECT count(*) FROM (SELECT sum(k), max(j) FROM e)
SELECT k FROM (SELECT k, row_number() OVER () AS r FROM a QUALIFY k > 1)
SELECT k FROM (SELECT k, unnest([1, 2]) FROM a)
SELECT k FROM (SELECT k, j FROM a UNION SELECT k, j FROM b)
SELECT k FROM (SELECT k, j FROM a EXCEPT ALL SELECT k, j FROM b)
SELECT one FROM (SELECT 1 AS one, sum(k) FROM a UNION ALL SELECT 2, j FROM b)
SELECT one FROM (SELECT 1 AS one, geomean(id) FROM a)
SELECT id FROM a WHERE EXISTS (SELECT sum(k) FROM b WHERE b.k = a.k)
SELECT id FROM a WHERE EXISTS (SELECT k FROM b WHERE b.j = a.j OFFSET 1)
WITH w AS (SELECT k, j, s FROM a) SELECT x.k, y.s FROM w x JOIN w y USING (j)
-- Outer joins that a condition makes inner, or seems to
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE b.j IS NULL
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE NOT (b.j > 1 AND a.j > 1)
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE b.j NOT IN (SELECT j FROM e)
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE 1 NOT BETWEEN b.j AND 0
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE 1 IN (b.j, a.j)
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE concat(b.s, 'x') = 'x'
SELECT x.id, y.id FROM n x LEFT JOIN n y ON y.id = x.id + 9 WHERE length(x.l + y.l) > 0
SELECT x.id, y.id FROM n x LEFT JOIN n y ON y.id = x.id + 9 WHERE y.l + [1] + x.l IS NOT NULL
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE month(b.d) + a.j > 1 OR starts_with(b.s, 'a')
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE CAST(b.j AS UNION(n BIGINT)) IS NOT NULL
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) WHERE (b.j > 1) IS NOT TRUE
-- Conditions that move
SELECT * FROM (SELECT k, count(*) AS n FROM a GROUP BY ROLLUP (k)) WHERE k IS NULL
SELECT * FROM (SELECT id, k, sum(j) OVER () FROM a) WHERE k = 1
SELECT * FROM (SELECT id, k FROM a ORDER BY id LIMIT 4) WHERE k > 1
SELECT * FROM (SELECT DISTINCT ON (k) k, id FROM a ORDER BY k, id) WHERE id > 3
SELECT * FROM (SELECT k FROM a UNION ALL SELECT m FROM b) WHERE CAST(k AS VARCHAR) = '1.00'
SELECT * FROM (SELECT k AS x FROM a UNION ALL SELECT s FROM b) WHERE x > '1'
SELECT * FROM (SELECT '01' AS x, id FROM a UNION ALL SELECT '1', id FROM b) WHERE x = '1'
SELECT * FROM (SELECT 1 AS x, count(*) FROM e) WHERE x = 2
SELECT * FROM (SELECT k FROM a GROUP BY GROUPING SETS ((k))) WHERE k > 1
SELECT count(*) FROM (SELECT s COLLATE NOCASE AS s FROM a) WHERE s = 'A'
-- Keys
SELECT a.id, c.id FROM a LEFT JOIN b ON a.k = b.k AND b.id > 7 JOIN c ON c.id = coalesce(b.id, 2)
SELECT a.id, c.id FROM a FULL JOIN b ON a.k = b.k JOIN c ON c.id = coalesce(b.id + 100, 2)
SELECT a.id, c.id FROM a LEFT JOIN b ON a.k = b.k LEFT JOIN c ON c.id = CASE WHEN b.id IS NULL THEN 1 END
SELECT a.id, (SELECT count(*) FROM c WHERE c.id = coalesce(b.id + 100, 2)) FROM a LEFT JOIN b USING (k)
SELECT id, (SELECT count(*) FROM c WHERE c.id = coalesce(a.id + 100, 2)) FROM a GROUP BY ROLLUP (id)
SELECT x.id, c.id FROM (SELECT b.id FROM a LEFT JOIN b USING (k)) x JOIN c ON c.id = coalesce(x.id + 100, 2)
SELECT a.id, c.id FROM a LEFT JOIN (SELECT max(id) AS n FROM b) x ON a.id = x.n JOIN c ON c.id = coalesce(x.n, 2)
SELECT id FROM a WHERE k NOT IN (SELECT k FROM b)
SELECT id FROM a WHERE id NOT IN (SELECT id FROM c)
SELECT id FROM a WHERE (k, j) IN (SELECT k, j FROM b)
SELECT id FROM a WHERE (k, j) NOT IN (SELECT k, j FROM b)
SELECT id FROM a WHERE (k, j) IN (SELECT (k, j) FROM b)
SELECT id, k IN (SELECT k FROM b) FROM a
SELECT id FROM a WHERE k IN (SELECT count(*) FROM b WHERE b.j = a.j)
SELECT id FROM a WHERE k IN (SELECT m FROM b) AND j IN (SELECT f FROM c)
SELECT id FROM a WHERE k IN (SELECT CAST(digits AS INT) FROM p)
SELECT pid, id FROM p JOIN c ON digits = c.id + 0
SELECT pid, id FROM p JOIN c ON digits = c.id
SELECT pid, id FROM p JOIN c ON flag = c.j + 0
SELECT pid, id FROM p JOIN c ON ts = c.d + 0
SELECT a.id, b.id FROM a JOIN b ON a.s COLLATE NOCASE = b.s
SELECT a.id, x.id FROM a JOIN (SELECT id, upper(s) COLLATE NOCASE AS s FROM b) x USING (s)
SELECT id FROM a WHERE s IN (SELECT upper(s) COLLATE NOCASE FROM b)
SELECT id FROM a WHERE CAST(s AS VARCHAR) COLLATE NOCASE = 'A'
SELECT a.id, x.* FROM a JOIN (SELECT max(k) AS k, NULL AS z, (1, 'a') AS t FROM b) x ON a.k = x.k WHERE coalesce(z, 'x') = 'x'
SELECT a.id, x.* FROM a JOIN (SELECT abs(k) AS k, s COLLATE NOCASE AS t FROM b LIMIT 99) x ON a.k = x.k WHERE t = 'A'
SELECT * FROM a JOIN (SELECT max(k) AS k, min(k) AS k FROM b) x ON a.k = x.k_1
SELECT a.id, b.id FROM a JOIN b ON a.k = b.k WHERE a.k NOT IN (1, 2) AND b.k <> 3
SELECT a.id, b.id FROM a LEFT JOIN b ON a.k = b.k AND b.k > 1
SELECT a.id, b.id FROM a JOIN b ON a.k = b.m WHERE b.m > 0.5
SELECT a.id, b.id FROM a, b WHERE (a.k = b.k AND a.j = 1) OR (a.k = b.k AND b.s = 'a') OR (a.k = b.k AND abs(a.j) = 2)
-- Early aggregation
SELECT min(a.k, 4), max(a.k, 4) FROM a JOIN b USING (j)
SELECT min(k, 5) FROM (SELECT k FROM a UNION ALL SELECT k FROM a)
SELECT b.s, count(*), count(a.m), sum(a.m), sum(b.m), avg(a.m), avg(b.k), avg(a.f) FROM a JOIN b USING (k) GROUP BY ALL
SELECT a.s, count(*), count(b.id), sum(coalesce(b.m, 1)), min(coalesce(b.k, -5)), sum(1) FROM a LEFT JOIN b USING (k) GROUP BY 1
SELECT count(*), sum(a.k), avg(a.k), min(e.k) FROM a JOIN e USING (k)
SELECT count(*), sum(a.k), count(DISTINCT a.k) FROM a, b
SELECT a.s, b.s, sum(a.k), grouping(a.s, b.s) FROM a JOIN b USING (j) GROUP BY CUBE (a.s, b.s)
SELECT a.k + 1, (a.k + 1) * 2, a.k, count(*) FROM a JOIN b USING (j) GROUP BY ROLLUP (a.k + 1, a.k)
SELECT k % 2, count(*) FROM a GROUP BY k % 2, k HAVING k > 0
SELECT a.s, median(a.k), list(b.id ORDER BY b.id), bit_xor(a.k) FROM a JOIN b USING (j) GROUP BY 1
SELECT a.s, list(DISTINCT b.id ORDER BY b.id), bool_or(a.k > 1), sum(DISTINCT a.k) FROM a JOIN b USING (j) GROUP BY 1
SELECT a.s, sum(sum(a.k)) OVER (ORDER BY a.s), count(*) OVER () FROM a JOIN b USING (j) GROUP BY 1
SELECT count(*) FILTER (b.k > 1), avg(a.m) FILTER (b.s = 'a'), max(a.k) FILTER (a.j > 0) FROM a LEFT JOIN b USING (j)
SELECT sum((SELECT max(k) FROM c WHERE c.j = a.j)) FROM a JOIN b USING (k)
SELECT (SELECT sum(a.k)) FROM a JOIN b USING (j)
SELECT s, (SELECT count(*) FROM b WHERE b.k < max(a.k)) FROM a GROUP BY s
SELECT s, (SELECT count(*) FROM b WHERE b.s = a.s) FROM a GROUP BY s
SELECT count(*), sum(k) FROM e GROUP BY ()
SELECT count(*) FROM e GROUP BY 'x' || 'y'
SELECT 'x' AS x, count(*) FROM e GROUP BY x
SELECT 1 FROM a HAVING count(*) > 3
SELECT 1 FROM a HAVING true
SELECT count(*), count(DISTINCT 'x'), bool_or(true) FROM e
SELECT count(*), count(DISTINCT 'x') FROM e WHERE k > 0 AND abs(1) = 1
SELECT count(*), sum(1e0), min([1]) FROM e
SELECT count(*), count(DISTINCT 1) FROM (SELECT j FROM e UNION ALL SELECT j FROM a WHERE id < 0)
SELECT 1 FROM a ORDER BY count(*)
SELECT count(*) FROM a HAVING count(*) > 100
SELECT count(NULL), sum(NULL), min(NULL), count(1), count('a'), min('a'), count(DISTINCT 1), sum(2), avg(2) FROM a
SELECT sum(flag), count_if(flag), min(flag), avg(pid), max(ts), avg(ts) FROM p
SELECT count(st), count(l), min(l), max(st), sum(r), max(tz) FROM n JOIN a ON n.id = a.k
SELECT DISTINCT count(*) FROM a GROUP BY k ORDER BY 1 LIMIT 2
SELECT DISTINCT a.k FROM a JOIN b USING (j) ORDER BY 1 LIMIT 2
SELECT DISTINCT 1 FROM a
SELECT DISTINCT 1 FROM e
SELECT DISTINCT k, count(*) OVER () FROM a
SELECT DISTINCT k > 1, s IS NULL FROM a
SELECT x, sum(j), count(*) FROM (SELECT 'a' AS x, j FROM a UNION ALL SELECT 'e', j FROM e) GROUP BY x
SELECT count(*), avg(j), max(s) FROM (SELECT j, s FROM a UNION ALL SELECT j, s FROM e) WHERE random() < 2
SELECT count(*) FROM (SELECT j FROM a UNION ALL SELECT j FROM e), b
SELECT u.j, count(*) FROM (SELECT j FROM a UNION ALL (SELECT j FROM b UNION ALL SELECT 7)) u LEFT JOIN c USING (j) GROUP BY ROLLUP (1)
SELECT sum(j) FROM (SELECT j FROM (SELECT j FROM a UNION ALL SELECT j FROM b) UNION ALL SELECT j FROM c)
SELECT DISTINCT 1 FROM (SELECT j FROM e UNION ALL SELECT j FROM e)
-- The first rows
SELECT a.id, b.id FROM a LEFT JOIN b USING (k) ORDER BY a.id, b.id LIMIT 4 OFFSET 1
SELECT a.id FROM a LEFT JOIN b USING (k) ORDER BY a.id LIMIT 4 OFFSET 1
SELECT id FROM a ORDER BY s DESC NULLS FIRST, id LIMIT 3
SELECT id FROM a ORDER BY id LIMIT 25%
SELECT id FROM a ORDER BY id LIMIT (SELECT count(*) FROM c) OFFSET (SELECT min(id) FROM b)
SELECT id FROM a ORDER BY id LIMIT NULL OFFSET 3
SELECT id FROM a ORDER BY id LIMIT 1.5
SELECT id FROM a ORDER BY id OFFSET 2 ROWS FETCH FIRST 2 ROWS ONLY
SELECT id, count(*) OVER () FROM a ORDER BY id LIMIT 2
SELECT id FROM a ORDER BY s COLLATE NOCASE, id LIMIT 5
SELECT k, count(*) FROM a GROUP BY k ORDER BY count(*) DESC, k LIMIT 2
SELECT j FROM a UNION ALL SELECT j FROM b UNION ALL SELECT 2 ORDER BY 1 DESC LIMIT 3 OFFSET 2
SELECT * FROM (SELECT 1 AS x, id FROM a UNION ALL SELECT 0, id FROM b) ORDER BY x, -id LIMIT 3
-- Several rules at once
SELECT k + 1 AS x, count(*) FROM a GROUP BY ROLLUP (x, k + 1)
SELECT k AS x, k AS y, count(*) FROM a GROUP BY GROUPING SETS ((x), (y))
SELECT k, a.k, b.k, count(*) FROM a JOIN b USING (k) GROUP BY ROLLUP (k, a.k, b.k)
SELECT x, y, count(*) FROM (SELECT x, y FROM (SELECT k AS x, k AS y FROM a)) GROUP BY ROLLUP (x, y)
SELECT k + 0, CAST(k AS INTEGER), coalesce(k), k, count(*) FROM a GROUP BY ROLLUP (CAST(k AS INTEGER), coalesce(k), k + 0, k)
SELECT k + 1, k + (0 + 1), count(*) FROM a GROUP BY ROLLUP (k + 1, k + (0 + 1))
SELECT k > 1, 1 < k, count(*) FROM a GROUP BY GROUPING SETS ((k > 1), (1 < k))
SELECT x.k, y.k, count(*) FROM a x JOIN a y USING (id) GROUP BY ROLLUP (x.k, y.k)
SELECT count(*), count(1), sum(k), sum(k + 0), min(k), min(DISTINCT k) FROM a GROUP BY j
SELECT if(k > 1, 1, 2), CASE WHEN k > 1 THEN 1 ELSE 2 END, count(*) FROM a GROUP BY 1, 2
SELECT coalesce(k, 1::BIGINT), if(k > 1, k, 1.0), if(k > 1, 1::TINYINT, 2::TINYINT), coalesce(m, 0), count(*) FROM a GROUP BY ALL
SELECT sum(CASE WHEN k > 1 THEN 1 ELSE 0 END), sum(CASE WHEN k > 1 THEN 0.5 END), min(CASE WHEN k > 1 THEN NULL END), max(coalesce(d, '2000-01-01')) FROM a
SELECT avg(k) = (SELECT avg(k + 0 * abs(k)) FROM a), avg(m) = (SELECT avg(m + 0 * abs(k) * 0) FROM a WHERE true) FROM a
SELECT sum(1::TINYINT), avg(1::SMALLINT), avg(1.5), sum(1e0), sum(2::UBIGINT), avg(1::HUGEINT), sum(1.5::DECIMAL(38, 20)) FROM a JOIN b USING (k)
SELECT sum(k) EXPORT_STATE IS NULL, count(k ORDER BY j), sum(k ORDER BY j), any_value(k ORDER BY id) FROM a
SELECT sum(arg := k) FROM a
SELECT main.sum(k), system.main.count(k), k.sum() FROM a
SELECT sum(k), count(*) FROM a JOIN b USING (k) WHERE random() >= 0
SELECT count(DISTINCT uuid()) FROM a JOIN b USING (k)
SELECT count(*) FROM (SELECT DISTINCT k, uuid() FROM a)
SELECT count(*) FROM (SELECT k, uuid() FROM a UNION SELECT 1, NULL)
SELECT count(DISTINCT u) FROM (SELECT uuid() AS u FROM a) x, b
SELECT count(DISTINCT u) FROM (SELECT uuid() AS u FROM a UNION ALL SELECT uuid() FROM b) x
SELECT k FROM a EXCEPT ALL (SELECT k FROM b UNION ALL SELECT k FROM c)
SELECT k FROM a WHERE k IN ((SELECT k FROM b UNION ALL SELECT k FROM b) EXCEPT ALL SELECT k FROM c)
SELECT k FROM a WHERE EXISTS (SELECT j FROM b EXCEPT SELECT a.k)
SELECT k FROM a WHERE EXISTS (SELECT j FROM b UNION ALL SELECT k FROM c OFFSET 14)
SELECT k, (SELECT DISTINCT j FROM b WHERE j = a.k) FROM a
SELECT k, (SELECT j FROM b WHERE b.j = a.k LIMIT 1) FROM a
SELECT k FROM a WHERE k = (SELECT max(j) FROM b HAVING count(*) > 100)
SELECT k FROM a WHERE (SELECT count(*) FROM a x WHERE x.k = a.k LIMIT 0) IS NULL
SELECT k FROM a WHERE k IN (SELECT x.k FROM a x ORDER BY x.id LIMIT 3)
SELECT k FROM a WHERE EXISTS (SELECT 1 FROM a x WHERE x.j = a.k GROUP BY a.j HAVING count(*) > 1)
SELECT k FROM a WHERE EXISTS (SELECT 1 FROM a x WHERE x.j = a.k GROUP BY ())
SELECT k FROM a WHERE k IN (SELECT DISTINCT a.j FROM a x)
SELECT k FROM a WHERE k IN (SELECT DISTINCT 1 FROM a x)
SELECT k FROM a WHERE k IN (SELECT count(a.j + x.j) FROM a x)
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k GROUP BY a.j ORDER BY a.s) FROM a
SELECT id, (SELECT sum(b.j * 0 + a.j) FROM b JOIN c USING (k)), (SELECT count(*) FROM b, c WHERE c.k = a.k) FROM a
SELECT id, (SELECT avg(b.j + a.j) FROM b JOIN c USING (k)) FROM a
SELECT k FROM a GROUP BY k HAVING EXISTS (FROM b WHERE b.k = a.k)
SELECT k FROM a GROUP BY ROLLUP (k) HAVING NOT EXISTS (FROM b WHERE b.k = a.k)
SELECT x.* FROM (SELECT count(*) AS n FROM a) x JOIN a ON a.id = x.n
SELECT x.* FROM (SELECT k FROM a GROUP BY k ORDER BY count(*) DESC, k LIMIT 2) x JOIN a USING (k)
SELECT count(*) FROM (SELECT DISTINCT k, j FROM a) x JOIN a ON a.k = x.k
SELECT x.k FROM (SELECT k, count(*) FROM a GROUP BY 1, j) x JOIN a ON a.k = x.k
SELECT a.id FROM a, (SELECT count(*) FROM a) x
SELECT a.id FROM a LEFT JOIN (SELECT count(*) FROM a) x ON a.k > 1
SELECT 1 FROM (SELECT 1) x LEFT JOIN a ON a.k = 1
SELECT a.id, x.* FROM a LEFT JOIN (SELECT 1 AS k) x USING (k) WHERE x.k IS NULL
SELECT a.id FROM a SEMI JOIN (b LEFT JOIN c USING (k)) ON a.j = c.j
SELECT a.id FROM a ANTI JOIN (b ANTI JOIN c USING (k)) ON a.j = b.j
SELECT b.id FROM (a SEMI JOIN c USING (k)) RIGHT JOIN b USING (j)
WITH w AS (SELECT id FROM a ORDER BY id LIMIT 3) SELECT * FROM w WHERE id > 1 UNION ALL SELECT * FROM w
WITH w AS (SELECT k, max(j) AS j FROM a GROUP BY k) SELECT b.id FROM b JOIN w USING (k) WHERE b.j IN (SELECT j FROM w)
WITH w AS (SELECT k, j FROM a) SELECT count(*) FROM (SELECT (SELECT max(k) FROM w), (SELECT max(j) FROM w) FROM b)
WITH w AS (SELECT k, j FROM a) SELECT w FROM w UNION ALL SELECT {'k': k, 'j': 1} FROM w
WITH w AS (SELECT k, j FROM a) SELECT k FROM w NATURAL JOIN w x
WITH w AS (SELECT k, j FROM a) SELECT #2 FROM w, w x
SELECT b.s, sum(a.m * b.m), avg(a.m * b.k), sum(a.k * b.m * (1 - a.m)) FROM a JOIN b USING (j) GROUP BY b.s
SELECT sum(a.m * b.m), sum(b.m * 2), avg(b.k * a.m) FROM a LEFT JOIN b USING (j)
SELECT s, sum(m * (1 - k) * (j + 1)), sum(m * m), sum(k * m) FILTER (j > 1), count(id) FROM a GROUP BY ROLLUP (s)
SELECT sum(m * k), avg((m + 1) * j), count(id) FROM e
SELECT sum(u.m * c.m) FROM (SELECT k, m FROM a UNION ALL SELECT k, m FROM b) u JOIN c USING (k)
-- Keys pass into and out of a SELECT that unnests, whose columns are known only if it unnests lists
SELECT a.id, u.id FROM a JOIN (SELECT id, unnest(l) AS x FROM n) u ON a.k = u.x
SELECT c.id, u.x FROM c JOIN (SELECT id, unnest([k, j]) AS x FROM a) u USING (id) WHERE c.id < 3
SELECT c.id, u.x FROM c JOIN (SELECT id, unnest([k, j]) AS x FROM a ORDER BY id DESC, x LIMIT 15) u USING (id)
SELECT c.id, u.x FROM c JOIN (SELECT id, unnest([row_number() OVER (ORDER BY id DESC)]) AS x FROM a) u USING (id)
SELECT c.id, u.x FROM c JOIN (SELECT k, unnest(list(id)) AS x FROM a GROUP BY k) u ON u.k = c.id
SELECT a.id, u.t FROM a JOIN (SELECT unnest(st) AS x, id FROM n) u USING (k)
SELECT x FROM (SELECT unnest(s) AS x, 1 AS x FROM (SELECT {y: k} AS s FROM a))
SELECT a.id FROM a WHERE s IN (SELECT unnest([st.t COLLATE NOCASE]) FROM n)
