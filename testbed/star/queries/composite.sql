SELECT s.country, s.gigabits, count(*) AS plays, avg(p.seconds) AS mean_seconds
FROM play p
JOIN site s ON s.country = p.country AND s.site_no = p.site_no
WHERE s.carrier = 'Carrier 7'
GROUP BY s.country, s.gigabits
ORDER BY country, gigabits
