// Takes each case of its input, as suite.py describes.
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fields := map[string]string{}
		for field := range strings.SplitSeq(lines.Text(), "\t") {
			name, value, _ := strings.Cut(field, "=")
			fields[name] = value
		}
		if err := roundTrip(fields); err != nil {
			fmt.Printf("%q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
}

func roundTrip(fields map[string]string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client := must(kgo.NewClient(options(fields)...))
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	value, offset := make([]byte, 200_000), int64(0)
	must(rand.Read(value))
	for _, pause := range []string{"0", fields["pause"]} {
		time.Sleep(must(time.ParseDuration(pause + "s")))
		record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: value}).First()
		if err != nil {
			return err
		}
		offset = record.Offset
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{"orders": {0: kgo.NewOffset().At(offset)}})
	fetches := client.PollFetches(ctx)
	if records := fetches.Records(); len(records) == 0 || !bytes.Equal(records[0].Value, value) {
		return errors.Join(errors.New("the record did not return"), fetches.Err())
	}
	return nil
}

func options(fields map[string]string) []kgo.Opt {
	chosen := []kgo.Opt{
		kgo.SeedBrokers(fields["servers"]),
		kgo.DisableIdempotentWrite(),
		kgo.MetadataMinAge(50 * time.Millisecond),
	}
	if strings.Contains(fields["protocol"], "SSL") {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(fields["folder"], fields["authority"]+".crt"))))
		if fields["certificate"] != "" {
			file := filepath.Join(fields["folder"], fields["certificate"]+".pem")
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(file, file))}
		}
		chosen = append(chosen, kgo.DialTLSConfig(config))
	}
	if fields["mechanism"] != "" {
		chosen = append(chosen, kgo.SASL(mechanism(fields["mechanism"], fields["user"], fields["password"])))
	}
	return chosen
}

func mechanism(name, user, password string) sasl.Mechanism {
	switch name {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":%q,"scope":%q,"exp":%d}`, user, password, time.Now().Unix()+3600)
	return oauth.Auth{Token: encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."}.AsMechanism()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
