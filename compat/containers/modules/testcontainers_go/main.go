// Starts the image with the Kafka module of Testcontainers for Go.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/testcontainers/testcontainers-go/modules/kafka"
)

func main() {
	ctx := context.Background()
	container, err := kafka.Run(ctx, os.Args[1])
	check(err)
	brokers, err := container.Brokers(ctx)
	check(err)
	fmt.Println(strings.Join(brokers, ","))
	_, err = io.ReadAll(os.Stdin)
	check(err)
	check(container.Terminate(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
