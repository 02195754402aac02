SELECT *
FROM {table:Identifier}
WHERE {time:Identifier} >= fromUnixTimestamp64Micro({start:Int64}, 'UTC')
  AND {time:Identifier} < fromUnixTimestamp64Micro({stop:Int64}, 'UTC')
