SELECT intDiv(toInt64({time:Identifier}), 3600) AS number, count() FROM {table:Identifier} GROUP BY number
