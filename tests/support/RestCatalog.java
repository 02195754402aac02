import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.servlet.ServletContextHandler;
import org.eclipse.jetty.servlet.ServletHolder;

/** Apache Iceberg's REST servlet on loopback. Arguments: a port, a folder, and perhaps an S3 endpoint. */
public class RestCatalog {
  public static void main(String[] arguments) throws Exception {
    var settings = new HashMap<>(Map.of(
        "type", "jdbc",
        "uri", "jdbc:sqlite:" + arguments[1] + "/catalog.db",
        "clients", "1",
        "jdbc.schema-version", "V1",
        "warehouse", "file://" + arguments[1] + "/warehouse",
        "io-impl", "org.apache.iceberg.hadoop.HadoopFileIO"));
    if (arguments.length > 2) {
      settings.putAll(Map.of(
          "warehouse", "s3://wanledger/",
          "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
          "s3.endpoint", arguments[2],
          "s3.path-style-access", "true"));
    }
    var hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    var catalog = CatalogUtil.buildIcebergCatalog("test", settings, hadoop);
    var routes = new ServletContextHandler();
    routes.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    server.setHandler(routes);
    server.start();
  }
}
