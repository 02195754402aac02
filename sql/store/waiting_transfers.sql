SELECT service, sum(transfers) FROM waiting_transfers GROUP BY service ORDER BY service
