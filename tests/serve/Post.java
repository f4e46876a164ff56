import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** java Post.java URL FILE: sends the file with its length and in chunks, and prints each reply. */
class Post {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        var content = Files.readAllBytes(Path.of(given[1]));
        var whole = BodyPublishers.ofByteArray(content);
        for (var body : List.of(whole, BodyPublishers.fromPublisher(whole))) {
            var request = HttpRequest.newBuilder(URI.create(given[0])).POST(body);
            System.out.println(client.send(request.build(), BodyHandlers.ofString()).body());
        }
    }
}
