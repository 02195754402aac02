-- For each step, the bytes of each of the `top`, by its place from 1. All others have the place 0.
SELECT step, indexOf({top:Array(Array(String))}, [$texts]) AS place, sum(moved) AS bytes, sum(counted) AS packets
FROM (
    SELECT intDiv(time - {start:UInt32}, {step:UInt32}) AS step, $columns, sum(bytes) AS moved, sum(packets) AS counted
    FROM ($traffic)
    GROUP BY step, $columns
)
GROUP BY step, place
