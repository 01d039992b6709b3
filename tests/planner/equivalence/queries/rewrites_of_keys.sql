-- Keys through expressions and differing types
SELECT pid, b.id FROM p JOIN b ON digits = b.k
SELECT pid, b.id FROM p JOIN b ON digits = b.k::VARCHAR
SELECT pid, c.id FROM p JOIN c ON TRY_CAST(digits AS INTEGER) = c.id WHERE c.id = 1
SELECT pid, b.id FROM p JOIN b ON b.m::VARCHAR = digits || '.00'
SELECT a.id, b.id FROM a JOIN b ON a.m::INTEGER = b.k
SELECT a.id, b.id FROM a JOIN b ON a.k = b.f
SELECT a.id, b.id FROM a JOIN b ON a.k::TINYINT - 1 = 2 + b.j
SELECT a.id, b.id FROM a JOIN b ON 3 - a.k = b.j
SELECT a.id, b.id, c.id FROM a JOIN b ON lower(a.s) = lower(b.s) JOIN c ON lower(c.s) = lower(b.s)
SELECT a.id, b.id FROM a LEFT JOIN b ON coalesce(a.k, 1) = coalesce(b.k, 1)
SELECT a.id, b.id FROM a ANTI JOIN c ON c.k + 1 = a.k JOIN b ON b.id = a.id
SELECT pid, b.id FROM p JOIN b ON ts = b.d
SELECT pid, b.id FROM p JOIN b ON ts::DATE = b.d
SELECT n.id, b.id FROM n JOIN b ON tz::DATE = b.d
SELECT n.id, b.id FROM n JOIN b ON tz = b.d
SELECT c.id, x.* FROM c JOIN (SELECT coalesce(b.k, 9) AS k FROM a LEFT JOIN b ON b.id = a.id + 5) x ON x.k = c.id + 8
SELECT c.id, x.* FROM c JOIN (SELECT k, count(*) FROM b GROUP BY ROLLUP (k)) x ON coalesce(x.k, 2) = c.id
SELECT c.id, x.* FROM c JOIN (SELECT k::VARCHAR AS t, count(*) FROM b GROUP BY 1) x ON x.t = c.s
SELECT TRY_CAST(s AS BIGINT) FROM a INTERSECT SELECT j FROM b
SELECT j + 1 FROM a EXCEPT SELECT TRY_CAST(s AS BIGINT) FROM b
SELECT id FROM a WHERE coalesce(k, 1) IN (SELECT coalesce(k, 2) FROM b WHERE id < 4)
SELECT id FROM a WHERE k + 1 NOT IN (SELECT k FROM b WHERE id < 3)
SELECT id FROM a WHERE EXISTS (FROM b WHERE coalesce(b.k, 0) = coalesce(a.k, 0) AND b.id < 5)
SELECT id FROM a WHERE NOT EXISTS (FROM b WHERE b.k::VARCHAR = a.s)
SELECT pid FROM p WHERE pid NOT IN (SELECT j FROM b)
SELECT pid FROM p WHERE pid NOT IN (SELECT TRY_CAST(s AS BIGINT) FROM b WHERE s IS NOT NULL)
SELECT pid FROM p WHERE pid::VARCHAR NOT IN (SELECT s FROM b WHERE id < 4)
SELECT pid FROM p WHERE pid NOT IN (SELECT c.id FROM b LEFT JOIN c ON c.id = b.id)
SELECT pid FROM p WHERE pid NOT IN (SELECT id + 3 FROM b GROUP BY ROLLUP (id))
SELECT x, count(b.id) FROM generate_series(DATE '2020-01-01', DATE '2020-01-03', INTERVAL 1 DAY) g(x) LEFT JOIN b ON b.d = x::DATE GROUP BY x
SELECT g, b.id FROM unnest([1, NULL, 2]) g(x, y) JOIN b ON b.k = x
SELECT * FROM b JOIN range(3) g(k) USING (k)
SELECT n, count(*), sum(t) FROM (SELECT k, count(*) AS n, sum(m) AS t FROM b GROUP BY k) GROUP BY n
SELECT count(*), count(s), min(s) FROM (SELECT DISTINCT s FROM b)
-- CTEs with several readers
WITH w AS (SELECT k, s, count(*) AS n FROM b GROUP BY ALL) SELECT * FROM w x LEFT JOIN w y ON y.k = 2 WHERE x.k = 1
WITH w AS (SELECT k, count(*) AS n FROM b GROUP BY ALL) SELECT * FROM w x LEFT JOIN w y ON x.k = 2 AND y.k = 1
WITH w AS (SELECT k, count(*) AS n FROM b GROUP BY ALL) SELECT * FROM w x FULL JOIN w y ON x.k = 2 AND y.k = 1
WITH w AS (SELECT k FROM b) SELECT k FROM w WHERE k IS NULL UNION ALL SELECT k FROM w WHERE k = 1
WITH w AS (SELECT b.k FROM a LEFT JOIN b ON a.id = b.id) SELECT k FROM w WHERE k IS NULL UNION ALL SELECT k FROM w WHERE k = 1
WITH w AS (SELECT k, 1 AS t FROM a UNION ALL SELECT k, 2 FROM b) SELECT * FROM w x, w y WHERE x.t = 1 AND x.k = 1 AND y.k = 2
WITH w AS (SELECT j FROM b) SELECT w.j FROM w JOIN c ON c.id = w.j UNION ALL (SELECT j FROM w INTERSECT SELECT j FROM a)
WITH w AS (SELECT j, count(*) AS n FROM b GROUP BY 1) SELECT * FROM w x JOIN c ON c.id = x.j JOIN w y ON y.j = x.j + 1
WITH w AS (SELECT j FROM b), v AS (SELECT DISTINCT j FROM w) SELECT * FROM v x, v y, w, c, p WHERE x.j = c.id AND y.j = pid AND w.j = parent
WITH w(x, n) AS (SELECT j, count(*) FROM b GROUP BY 1) SELECT c.id FROM w JOIN c ON c.id = x WHERE n >= (SELECT avg(n) FROM w)
WITH w AS (SELECT j, count(*) AS n FROM b GROUP BY 1) SELECT id FROM c WHERE id IN (SELECT j FROM w WHERE n > 1) OR id IN (SELECT n FROM w)
WITH w AS (SELECT j FROM b ORDER BY id LIMIT 4) SELECT id FROM c WHERE id IN (SELECT x.j FROM w x, w y WHERE x.j > y.j)
SELECT id, (WITH w AS (SELECT j FROM b WHERE b.k = a.k) SELECT count(*) FROM w x, w y, c WHERE x.j = c.id AND y.j = 1) FROM a
WITH RECURSIVE w AS (SELECT j FROM b), r(i) AS (SELECT j FROM w WHERE j = 1 UNION SELECT j FROM r, w WHERE j = i + 1) SELECT * FROM r JOIN c ON c.id = i
