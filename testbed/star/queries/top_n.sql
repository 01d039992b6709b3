SELECT t.title_name, t.genre, sum(p.paid) AS revenue
FROM play p
JOIN title t ON t.title_code = p.title_code
GROUP BY t.title_name, t.genre
ORDER BY revenue DESC, title_name
LIMIT 20
