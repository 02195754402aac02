SELECT count() FROM {table:Identifier} WHERE {time:Identifier} < fromUnixTimestamp64Micro({horizon:Int64}, 'UTC')
