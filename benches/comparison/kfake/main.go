// Serves kfake on a free port until SIGTERM.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	dataDir := flag.String("data-dir", "", "keep the records on disk, and not in memory")
	readyFile := flag.String("ready-file", "ready", "where to write the address")
	flag.Parse()

	options := []kfake.Opt{kfake.NumBrokers(1)}
	if *dataDir != "" {
		options = append(options, kfake.DataDir(*dataDir))
	}
	cluster := must(kfake.NewCluster(options...))

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	ready := must(json.Marshal(map[string]string{"bootstrap": cluster.ListenAddrs()[0]}))
	check(os.WriteFile(*readyFile+".draft", ready, 0o644))
	check(os.Rename(*readyFile+".draft", *readyFile))
	<-stop
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
