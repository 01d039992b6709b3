SELECT t.title_code, t.title_name, t.licence_fee
FROM title t
WHERE t.genre = 'opera'
  AND NOT EXISTS (SELECT 1 FROM play p WHERE p.title_code = t.title_code AND p.played_on >= DATE '2024-07-01')
ORDER BY licence_fee DESC, title_code
LIMIT 50
