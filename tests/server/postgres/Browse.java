import java.sql.*;
import java.util.*;

/** Uses a server through pgJDBC, and prints one line for each row: a label, then its values between bars. */
public class Browse {
    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> values = new ArrayList<>(List.of(label));
            for (String column : columns) values.add(rows.getString(column));
            System.out.println(String.join("|", values));
        }
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
            DatabaseMetaData about = connection.getMetaData();
            System.out.println("product|" + about.getDatabaseProductName() + "|" + about.getDatabaseMajorVersion());
            System.out.println("names|" + about.getMaxTableNameLength() + "|" + about.getSQLKeywords().isEmpty());
            System.out.println("schema|" + connection.getSchema());
            print("catalogs", about.getCatalogs(), "TABLE_CAT");
            print("schemas", about.getSchemas(), "TABLE_SCHEM");
            print("tables", about.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}),
                "TABLE_SCHEM", "TABLE_NAME", "TABLE_TYPE");
            print("columns", about.getColumns(null, "shop", "orders", "%"),
                "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE");
            print("key", about.getPrimaryKeys(null, "shop", "orders"), "COLUMN_NAME", "KEY_SEQ");
            print("imported", about.getImportedKeys(null, "shop", "orders"),
                "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");
            print("exported", about.getExportedKeys(null, "shop", "customer"), "FKTABLE_NAME", "FKCOLUMN_NAME");
            print("indexes", about.getIndexInfo(null, "shop", "orders", false, true), "INDEX_NAME", "COLUMN_NAME");
            print("identifier", about.getBestRowIdentifier(null, "shop", "orders", 0, true), "COLUMN_NAME");
            print("privileges", about.getTablePrivileges(null, "shop", "orders"), "PRIVILEGE");
            print("column privileges", about.getColumnPrivileges(null, "shop", "orders", "id"), "PRIVILEGE");
            print("types", about.getTypeInfo(), "TYPE_NAME");
            print("own types", about.getUDTs(null, "shop", "%", null), "TYPE_NAME");
            print("functions", about.getFunctions(null, "shop", "%"), "FUNCTION_NAME");
            print("procedures", about.getProcedures(null, "shop", "%"), "PROCEDURE_NAME");
            print("parameters", about.getProcedureColumns(null, "shop", "%", "%"), "COLUMN_NAME");

            // From its fifth run on, the driver prepares a statement on the server and reads binary values.
            connection.setAutoCommit(false);
            PreparedStatement some = connection.prepareStatement(
                "SELECT count(*), sum(total) FROM shop.orders WHERE id = ANY(?) AND placed > ?");
            some.setFetchSize(10);
            for (int run = 0; run < 6; run++) {
                some.setArray(1, connection.createArrayOf("int4", new Integer[] {1, 2}));
                some.setTimestamp(2, Timestamp.valueOf("2000-01-01 00:00:00"));
                print("prepared", some.executeQuery(), "count", "sum");
            }
            connection.commit();

            // A conceptual query has no FROM, and its columns go by the names of the attributes.
            String[] attributes = {"Part.Name", "LineItem.Quantity", "Customer.Name"};
            String question = "SELECT " + String.join(", ", attributes) + " WHERE Customer.Name = 'Customer_25'";
            print("concepts", connection.createStatement().executeQuery(question), attributes);
        }
    }
}
