-- Where the bytes of :source go.
SELECT role, dtype, count(*) AS tensors, sum(bytes) AS bytes
FROM tensors(:source)
GROUP BY 1, 2
ORDER BY 4 DESC, 1, 2;
