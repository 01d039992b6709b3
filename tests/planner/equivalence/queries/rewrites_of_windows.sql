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
