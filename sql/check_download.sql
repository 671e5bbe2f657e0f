-- What is wrong with the checkpoints of :source. No rows: they are whole.
SELECT file, code, count(*) AS problems, min(problem) AS example
FROM tensor_check(:source)
GROUP BY 1, 2;
