INSERT INTO link_settings (routes) SELECT {routes:String} WHERE {routes:String} != (SELECT argMax(routes, noted_at) FROM link_settings)
