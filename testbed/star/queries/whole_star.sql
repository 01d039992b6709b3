SELECT t.genre, s.country, count(*) AS plays, max(p.seconds) AS longest
FROM play p
JOIN viewer v ON v.viewer_id = p.viewer_id
JOIN title t ON t.title_code = p.title_code
JOIN calendar c ON c.on_date = p.played_on
JOIN device d ON d.device_id = p.device_id
JOIN site s ON s.country = p.country AND s.site_no = p.site_no
WHERE v.tier IN ('basic', 'family')
  AND t.released >= 2010
  AND c.season = '2024 summer'
  AND c.day_name IN ('Saturday', 'Sunday')
  AND d.form IN ('television', 'tablet')
  AND s.gigabits >= 40
GROUP BY t.genre, s.country
ORDER BY genre, country
