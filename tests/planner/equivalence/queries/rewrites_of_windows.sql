-- Conditions and keys below windows.
SELECT * FROM (SELECT id, k, j, sum(m) OVER (PARTITION BY j, k ORDER BY id) AS t FROM a) WHERE k > 0 AND id > 2
SELECT * FROM (SELECT id, k, count(*) OVER (PARTITION BY k), count(*) OVER (PARTITION BY j) FROM a) WHERE k = 1
SELECT * FROM (SELECT id, k, count(*) OVER (PARTITION BY k % 2) FROM a) WHERE k = 1
SELECT * FROM (SELECT id, s, count(*) OVER (PARTITION BY s COLLATE nocase) FROM a) WHERE s = 'a'
SELECT * FROM (SELECT k, j, sum(count(*)) OVER (PARTITION BY k) FROM a GROUP BY k, j) WHERE k < 3 AND j > 0
SELECT * FROM (SELECT k, sum(count(*)) OVER (PARTITION BY k) FROM a GROUP BY ROLLUP (k)) WHERE k IS NULL
SELECT * FROM (SELECT DISTINCT ON (k) k, id, count(*) OVER () FROM a ORDER BY k, id) WHERE k = 1
SELECT b.id, w.n FROM b JOIN (SELECT k, count(*) OVER (PARTITION BY k) AS n FROM a) w USING (k) WHERE b.id < 4
SELECT b.id, w.n FROM b JOIN (SELECT j, count(*) OVER (PARTITION BY k) AS n FROM a) w USING (j) WHERE b.id < 4
SELECT c.id, w.id FROM c LEFT JOIN (SELECT DISTINCT ON (k) * FROM b ORDER BY k, d DESC, id) w USING (k) WHERE c.id < 4
SELECT id FROM (SELECT * FROM a QUALIFY count(*) OVER (PARTITION BY k) > 1)
-- The first rows of each partition.
SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY s ORDER BY d DESC, id) = 1
SELECT id, dense_rank() OVER w AS r FROM b WINDOW w AS (PARTITION BY k ORDER BY s NULLS FIRST) QUALIFY r < 3
SELECT id, rank() OVER w FROM c WINDOW w AS (PARTITION BY j ORDER BY m, id) QUALIFY 2 >= row_number() OVER w
SELECT id FROM a QUALIFY rank() OVER (ORDER BY f DESC) BETWEEN 2 AND 4
SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY j, hash(id)) IN (1, 2)
SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY hash(k) % 2 ORDER BY id) = 2
SELECT id FROM a WHERE hash(j) % 3 > 0 QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1
SELECT id, count(*) OVER (PARTITION BY k) FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1
SELECT id, rank() OVER (PARTITION BY j ORDER BY id) FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1
SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1 OR j = 2
SELECT id FROM a QUALIFY 1 < row_number() OVER (PARTITION BY k ORDER BY id)
SELECT a.id, b.id FROM a JOIN b USING (k) QUALIFY row_number() OVER (PARTITION BY a.s ORDER BY b.d, a.id, b.id) = 1
SELECT a.id, b.id FROM a LEFT JOIN b ON a.k = b.k AND a.j <= b.j QUALIFY rank() OVER (PARTITION BY a.id ORDER BY b.m DESC) = 1
SELECT id FROM a WHERE EXISTS (FROM c WHERE c.j = a.j) QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1
SELECT * FROM (SELECT id, j, row_number() OVER (PARTITION BY k ORDER BY id) AS r FROM a) WHERE r <= 2 AND j > 0
SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) AS r FROM a ORDER BY id DESC LIMIT 4) WHERE r = 1
SELECT c.id, w.id, r FROM (SELECT id, k, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM a) w LEFT JOIN c ON w.k = c.k AND r = 1
SELECT c.id, w.id, r FROM (SELECT id, k, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM a) w FULL JOIN c ON w.k = c.k AND r = 1
WITH w AS (SELECT id, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM a) SELECT id, (SELECT count(*) FROM w) FROM w WHERE r = 1
SELECT DISTINCT ON (s, k) id FROM b ORDER BY m DESC, id
SELECT DISTINCT ON (b.s) b.s, a.id FROM a JOIN b USING (j) ORDER BY b.s, a.d NULLS FIRST, a.id
