// The round trip with Sarama.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/IBM/sarama"
)

func main() {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	client, err := sarama.NewClient(strings.Split(os.Args[2], ","), config)
	if err != nil {
		log.Fatal(err)
	}
	actions := map[string]func(sarama.Client, string) error{
		"create": create, "produce": produce, "consume": consume,
	}
	if err := actions[os.Args[1]](client, os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func create(client sarama.Client, name string) error {
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return err
	}
	return admin.CreateTopic(name, &sarama.TopicDetail{NumPartitions: 3, ReplicationFactor: 1}, false)
}

func produce(client sarama.Client, name string) error {
	producer, err := sarama.NewSyncProducerFromClient(client)
	if err != nil {
		return err
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		key, value, _ := strings.Cut(lines.Text(), "=")
		message := &sarama.ProducerMessage{
			Topic: name, Key: sarama.StringEncoder(key), Value: sarama.StringEncoder(value),
		}
		if _, _, err := producer.SendMessage(message); err != nil {
			return err
		}
	}
	return producer.Close()
}

func consume(client sarama.Client, name string) error {
	count, err := strconv.ParseInt(os.Args[4], 10, 64)
	if err != nil {
		return err
	}
	group, err := sarama.NewConsumerGroupFromClient(name, client)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err = group.Consume(ctx, []string{name}, &printer{count: count, stop: stop})
	return errors.Join(err, group.Close())
}

// printer prints records, and ends the session after count of them.
type printer struct {
	count int64
	seen  atomic.Int64
	stop  context.CancelFunc
}

func (*printer) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*printer) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (p *printer) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Printf("%s=%s\n", message.Key, message.Value)
		session.MarkMessage(message, "")
		if p.seen.Add(1) == p.count {
			p.stop()
		}
	}
	return nil
}
