SELECT t.title_name, count(*) AS plays, avg(p.stars) AS mean_stars
FROM play p
JOIN title t ON t.title_code = p.title_code
WHERE t.studio = 'Studio 42'
GROUP BY t.title_name
HAVING count(*) > 1
ORDER BY plays DESC, title_name
