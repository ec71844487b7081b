import java.net.URI;
import java.net.http.*;
import java.nio.file.Path;

/** Posts each file to its address with the default client, and prints the status and the reply. */
public class Client {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int at = 0; at < arguments.length; at += 3) {
            var request = HttpRequest.newBuilder(URI.create(arguments[at]))
                .header("Content-Type", "application/json")
                .header("Authorization", arguments[at + 1])
                .POST(HttpRequest.BodyPublishers.ofFile(Path.of(arguments[at + 2])));
            var reply = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            System.out.println(reply.body() + "\n" + reply.statusCode());
        }
    }
}
