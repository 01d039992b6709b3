-- Labels
SELECT k + 1 AS x, x * 2 AS y, y - x FROM a WHERE y > 2
SELECT j AS k, k AS j FROM a WHERE k > 1 ORDER BY k, j
SELECT id, -k AS k FROM a ORDER BY k + 0, id
SELECT k % 2 AS k, count(*) FROM a GROUP BY k
SELECT k, sum(j) AS j FROM a GROUP BY k HAVING j > 2
SELECT k + 1 AS k, sum(k) FROM a GROUP BY 1 HAVING sum(k) > 1
SELECT k AS x, sum(j) AS t, t + x FROM a GROUP BY x HAVING t > 0 ORDER BY t * -1, x
SELECT k AS x, grouping(x), count(*) FROM a GROUP BY ROLLUP (x)
SELECT 2 AS x, id FROM a WHERE id > x ORDER BY x, id DESC
SELECT (SELECT max(k) FROM b) AS x, id FROM a WHERE k < x
SELECT k + 1 AS x, (SELECT max(id) FROM b WHERE b.k = x) FROM a
SELECT id, (SELECT max(k) AS j FROM c HAVING j > 1) FROM a
SELECT id AS x, j AS x FROM a ORDER BY x, id
SELECT b.k FROM a LEFT JOIN b USING (k) ORDER BY k NULLS FIRST, a.id LIMIT 5
SELECT b.k, a.id FROM a LEFT JOIN b ON a.j = b.j ORDER BY k, id
SELECT b.* FROM a LEFT JOIN b USING (k) ORDER BY k NULLS FIRST, a.id, b.id LIMIT 5
SELECT DISTINCT ON (k) b.k, a.id FROM a LEFT JOIN b USING (k) ORDER BY k, a.id
SELECT b.k, count(*) FROM a LEFT JOIN b USING (k) GROUP BY b.k, a.k HAVING k > 0
SELECT b.k, a.id FROM a LEFT JOIN b USING (k) QUALIFY rank() OVER (ORDER BY k) < 6 AND k > 0
SELECT st.k, a.id FROM n JOIN a ON n.id = a.id ORDER BY k, a.id
SELECT st.k, a.id FROM n FULL JOIN a ON n.id = a.id ORDER BY k, a.id
SELECT x: k + 1, alias.x * 2 FROM a
SELECT k AS a, a.j FROM a WHERE a.k > 0
SELECT id, k + 1 AS x, sum(x) OVER (PARTITION BY x ORDER BY id) AS t FROM a QUALIFY t > 2
SELECT id, j FROM a ORDER BY #2, #1
SELECT #2, #1 FROM a
SELECT s, id FROM a ORDER BY 1 COLLATE NOCASE, 2
SELECT s AS x, id FROM a ORDER BY x COLLATE NOCASE, 2
SELECT k, j FROM a ORDER BY ALL DESC
SELECT k, j FROM a ORDER BY (k, j), (1)
SELECT k, j, count(*) FROM a GROUP BY (k, j)
SELECT k + 1, k, 5, count(*) FROM a GROUP BY ALL
SELECT k, (SELECT 1), count(*) FROM a GROUP BY ALL
SELECT k FROM a GROUP BY *
SELECT k + 1, count(*) FROM b GROUP BY ALL HAVING k > 1
SELECT k % 2, count(*) FROM b GROUP BY ALL HAVING j > 0
SELECT count(*) FROM b GROUP BY ALL HAVING j > 0
SELECT k % 2, count(*) FROM b GROUP BY ALL HAVING k % 2 = 0
SELECT k % 2 AS x, count(*) FROM b GROUP BY ALL HAVING x = 0
SELECT k, j FROM a SEMI JOIN b a(j) USING (k)
SELECT k + 1 AS x, [k + x FOR k IN [10, 20]] FROM a
SELECT k + 1 AS x, sum(j) AS k FROM a FULL JOIN (SELECT 1) ON true GROUP BY x HAVING x > 1
SELECT k AS x, struct_pack(x), to_json(struct_pack(a."J")) FROM a
SELECT j > 1 AND k > 0 AS y, count(*) FROM a GROUP BY y HAVING y AND count(*) > 0
SELECT y OR k > 0, count(*) FROM (SELECT j > 1 OR lower(s) = 'a' AS y, k FROM a) GROUP BY y, k
SELECT 1, a FROM "o d""d" ORDER BY "1" DESC
SELECT "1" FROM "o d""d" WHERE EXISTS (SELECT 1 FROM b WHERE b.k = "1")
-- Names of columns
SELECT K, A.j, "S", k+1, -k, count(*) OVER (), k::TEXT, (k), 'x', NULL, [k], k IS NULL FROM a
SELECT k, k, a.k AS K FROM a
SELECT * FROM (SELECT k, j AS k, id AS k_1, s AS K FROM a)
SELECT k_1, k_1_1 FROM (SELECT k, j AS k, id AS k_1 FROM a)
SELECT k_2 FROM (SELECT id AS k_1, k, j AS k FROM a)
SELECT * FROM (SELECT * FROM a, c) WHERE k_1 = k
WITH w AS (SELECT * FROM a JOIN c ON a.k = c.k) SELECT x.id_1, y.id FROM w x, w y WHERE x.id = y.id_1
SELECT "(k + 1)", "count_star()" FROM (SELECT k + 1, count(*) FROM a GROUP BY k)
SELECT * FROM a AS t(x, y) WHERE y > 1
SELECT * FROM a AS t(k) WHERE k > 3
SELECT * FROM (SELECT k, j FROM a) AS t(j) WHERE j > 1
WITH w(x, y) AS (SELECT k, j, s FROM a) SELECT * FROM w AS t(y)
WITH w(x, x) AS (SELECT k, j FROM a) SELECT * FROM w, w AS v(z)
WITH w(x, y, z) AS (SELECT k FROM a) SELECT * FROM w
SELECT "select", "a.b", "Ä", "ä", "1", "o d""d".a FROM "o d""d" JOIN a ON a.k = "select"
SELECT a.k, a FROM "o d""d", a WHERE a = a.k
SELECT "order".k, step_1.j FROM a AS "order" JOIN b AS step_1 USING (k)
WITH step_1 AS (FROM b), step_2 AS (FROM step_1) SELECT count(*) FROM a, step_1, step_2
SELECT unnamed_subquery.k FROM (SELECT k, j FROM a)
SELECT * FROM (SELECT k FROM a), (SELECT j FROM c)
SELECT t.id, (SELECT max(t.id) FROM b t), (SELECT max(t.pid + t.id) FROM p t) FROM a t
SELECT a.id FROM a WHERE EXISTS (FROM a WHERE a.k = 5)
SELECT a.pid, a.id FROM p a, a WHERE a.pid = a.k
SELECT /* é ; */ k FROM a -- FROM b
SELECT k /* it's */ FROM /* é */ a WHERE s <> '--' AND s <> $$'$$ AND s <> E'\n';
FROM a SELECT k WHERE j = 1
FROM t: a SELECT t.k
TABLE c
-- Stars
SELECT * EXCLUDE (k, S) FROM a
SELECT * EXCLUDE (b.k), a.* FROM a JOIN b ON a.k = b.k
SELECT * EXCLUDE (k) FROM a JOIN b USING (k)
SELECT * EXCLUDE (j) FROM a JOIN b USING (k)
SELECT b.* EXCLUDE (j) FROM a LEFT JOIN b USING (k)
SELECT * REPLACE (k + 1 AS k) FROM a WHERE k > 1
SELECT * REPLACE ((SELECT max(j) FROM b WHERE b.k = a.k) AS k) FROM a
SELECT x FROM (SELECT * RENAME (k AS x) FROM a) WHERE x > 1
SELECT * LIKE '%d' FROM a
SELECT COLUMNS('^[kj]$') + 1 FROM a WHERE COLUMNS(['k', 'j']) > 0
SELECT min(COLUMNS(*)), count(*) FROM a JOIN b USING (k)
SELECT COLUMNS(lambda c: c LIKE '%d') FROM a
SELECT COLUMNS('(.)d') AS 'x_\1' FROM a
SELECT coalesce(*COLUMNS(['k', 'j'])) AS x, struct_pack(*COLUMNS('^s')) AS y FROM a
SELECT id FROM a ORDER BY COLUMNS('^[kj]$'), id
SELECT count(a.*) FROM a
SELECT a, to_json(a) FROM a WHERE k = 1
SELECT x FROM (SELECT k, j FROM a) x
SELECT (SELECT a) FROM a
SELECT id, (SELECT max(x) FROM (SELECT a.k AS x, * FROM c)) FROM a
-- Structs, lists and lambdas
SELECT st.*, id FROM n
SELECT st.k, n.st.t, st['k'], (st).t, l[1] FROM n WHERE st.k > 0
SELECT k FROM (SELECT st.k FROM n FULL JOIN p ON id = pid), range(1)
SELECT st.k FROM n, a AS st
SELECT st.t FROM n, a AS st
SELECT st.k, count(*) FROM n GROUP BY st.k
SELECT st.k, count(*) FROM n GROUP BY st
SELECT {'x': k} AS z, (z).x FROM a
SELECT s.upper(), a.s.lower().length(), (k + 1).abs() FROM a WHERE s.length() = 1
SELECT unnest(l), id FROM n
SELECT unnest(st) FROM n
SELECT * FROM (SELECT unnest([st], recursive := true), id FROM n) WHERE k > 1
SELECT id, generate_subscripts(l, 1) FROM n ORDER BY 1, 2 LIMIT 3
SELECT id, x FROM n, unnest(l) AS u(x) WHERE x > 1
SELECT * FROM n, unnest(n.l) WITH ORDINALITY
SELECT id FROM a WHERE k IN (SELECT unnest(l) FROM n)
SELECT list_transform(l, lambda x: x + id), list_filter(l, lambda id: id > 1), list_reduce(l || [0], lambda x, y: x + y) FROM n
SELECT list_transform([st], lambda x: x.k), list_transform(l, lambda n: n + 1), list_transform(l, lambda x, i: x * i) FROM n
SELECT list_transform([{'id': 9}], lambda n: n.id) FROM n
SELECT [x + k FOR x IN l IF x > 1] FROM n JOIN a USING (id)
SELECT list_transform(l, lambda x: list_transform(l, lambda y: x * y + id)) FROM n
SELECT id + 1 AS x, list_transform(l, lambda x: x + 1) FROM n
SELECT to_json(st) -> 'k', to_json(st) ->> '$.t', to_json(l) -> id FROM n
SELECT struct_pack(k, a.j, x := s), struct_insert({'z': 1}, y := k), union_value(n := k), MAP {id: s} FROM a
SELECT k AS x FROM a GROUP BY k HAVING to_json(struct_pack(x)) LIKE '%x%'
SELECT to_json(struct_pack("K")) FROM a GROUP BY k
SELECT struct_pack(max(k)), alias(sum(k)) FROM a
SELECT alias(sum(k)) || '' FROM a
SELECT json_object('k', k), to_json(row(k, j)), array_value(k, k) FROM a
-- Names that a rewritten query could catch
SELECT id, (SELECT k FROM (SELECT st.k FROM range(1)), range(1)) FROM n
SELECT id, (SELECT x FROM (SELECT x FROM range(1)), range(1)) FROM (SELECT id, k + 1 AS x FROM a)
SELECT x, (SELECT max(x) FROM (SELECT x FROM range(1)), range(1)) FROM a AS t(id, x)
WITH w AS (SELECT k AS z FROM a) SELECT id, (WITH v AS (SELECT z + b.k AS y FROM w) SELECT max(y) FROM v) FROM b
SELECT id AS y, (WITH v AS (SELECT y AS z) SELECT z FROM v) FROM b
SELECT 5 AS y, (WITH v AS (SELECT y + k AS z FROM a) SELECT max(z) FROM v)
SELECT 1 + 4 AS y, (SELECT max(z) FROM (SELECT y + k AS z FROM a))
SELECT * FROM (SELECT k AS "plait partial 1" FROM a UNION ALL SELECT k FROM b) GROUP BY ALL HAVING count(*) > 1
SELECT count_1, sum_1, count(*), sum(j) FROM (SELECT k AS count_1, j AS sum_1, j FROM a) GROUP BY ALL
SELECT t, count(*) FROM (SELECT k AS t FROM a) t GROUP BY t
SELECT max(t) FROM (SELECT k FROM a) t
SELECT k FROM a AS k WHERE k > 1
SELECT st.k FROM n AS st
SELECT st.st.k, st.t FROM n AS st
SELECT id, (SELECT st.k FROM a AS st WHERE st.id = n.id), (SELECT st.t FROM a AS st WHERE st.id = n.id) FROM n
SELECT id, (SELECT x.id + r.range FROM range(1) r, (SELECT {'id': 100} AS n) z, (SELECT 1) y) FROM n x
SELECT id, (SELECT a.id FROM (SELECT {'id': 100} AS a)) FROM a
SELECT id, (SELECT y FROM (SELECT {'k': 100} AS a), range(1)) FROM (SELECT id, k AS y FROM a)
SELECT id, (SELECT y FROM range(1) AS a(k)) FROM (SELECT id, k AS y FROM a)
SELECT id, (SELECT y + k FROM (VALUES (1)) AS a(k), unnest([1])) FROM (SELECT id, k AS y FROM a)
SELECT id, (SELECT k + 0 FROM (SELECT {'k': 100} AS a), range(1) r(x)) FROM a
SELECT range, r.range FROM range(3) r JOIN a ON k = range
SELECT r FROM range(3) r JOIN a ON k = r.range
SELECT * FROM (VALUES (1, 2)) v(k) JOIN a USING (k)
SELECT id FROM a WHERE EXISTS (SELECT a.* FROM b WHERE b.k = a.k)
SELECT id, (SELECT count(*) FROM (SELECT k) x(z), b WHERE b.k = z) FROM a
SELECT id, (SELECT max(a) FROM "o d""d" WHERE a < k) FROM a
SELECT id, (SELECT max(x) FROM (SELECT {'k': 1} AS a, 5 AS x) WHERE a.k < y) FROM (SELECT id, k AS y FROM a)
SELECT id, (SELECT max(j) AS a FROM b WHERE b.k = y) FROM (SELECT id, k AS y FROM a)
SELECT y, x.user FROM (SELECT user || s AS y FROM a), (SELECT 'q' AS user) x
SELECT id, s AS user FROM (SELECT id, s FROM a WHERE user = 'duckdb')
SELECT x, y FROM (SELECT list_transform([{'id': id}], lambda x: x.id) AS y FROM a), (SELECT DISTINCT {'id': id} AS x FROM c)
SELECT n.id, x FROM (SELECT id FROM n WHERE [x.upper() FOR x IN [st.t]] = ['A']) n, (SELECT DISTINCT s AS x FROM c)
