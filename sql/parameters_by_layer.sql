-- The parameters of :source by layer, cutting names at :depth parts (default 1).
SELECT tensor_scope(name, coalesce(:depth, 1)) AS layer, sum(elements) AS parameters
FROM variables(:source)
WHERE role = 'model'
GROUP BY 1
ORDER BY 2 DESC, 1;
