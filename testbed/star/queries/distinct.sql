SELECT c.season, count(DISTINCT p.viewer_id) AS audience
FROM play p
JOIN calendar c ON c.on_date = p.played_on
JOIN title t ON t.title_code = p.title_code
WHERE t.genre = 'nature'
GROUP BY c.season
ORDER BY season
