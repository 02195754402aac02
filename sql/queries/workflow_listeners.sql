-- The addresses and ports at which a workflow has been seen to serve.
SELECT DISTINCT fields[3] AS address, toUInt16(fields[4]) AS port
FROM (
    SELECT JSONExtract(listener, 'Array(String)') AS fields
    FROM (SELECT DISTINCT arrayJoin(listeners) AS listener FROM report_heads WHERE window_start >= {since:UInt32} AND window_start < {until:UInt32})
)
WHERE fields[1] = {workflow:String} AND {user:String} IN ('', fields[2])
LIMIT 2000
