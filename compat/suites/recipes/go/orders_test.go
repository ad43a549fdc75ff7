// ottla run --topic orders -- go test ./...
package orders

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func ottla(t *testing.T, route, json string) {
	t.Helper()
	response, err := http.Post(os.Getenv("OTTLA_URL")+route, "application/json", strings.NewReader(json))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body)
		t.Fatalf("%s: %s", route, reason)
	}
}

func TestALostReplyMakesADuplicateOnlyWithoutIdempotence(t *testing.T) {
	for lastOffset, options := range [][]kgo.Opt{{}, {kgo.DisableIdempotentWrite()}} {
		ottla(t, "/v1/reset", `{}`)
		ottla(t, "/v1/faults", `{"api": "Produce", "lose_reply": true}`)
		servers := strings.Split(os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), ",")
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(servers...))...)
		if err != nil {
			t.Fatal(err)
		}

		record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("tea")}).First()
		client.Close()

		if err != nil || record.Offset != int64(lastOffset) {
			t.Fatalf("wanted offset %d, got %d and %v", lastOffset, record.Offset, err)
		}
	}
}
