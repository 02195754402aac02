ALTER TABLE {table:Identifier}
DELETE WHERE {time:Identifier} < fromUnixTimestamp64Micro({horizon:Int64}, 'UTC')
SETTINGS mutations_sync = 1
