package ottla_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"ottla"
)

const order = `{"type": "record", "name": "Order", "fields": [{"name": "order_id", "type": "long"}]}`

// register returns the response's status.
func register(kafka *ottla.Cluster) int {
	body := strings.NewReader(`{"schema": ` + strconv.Quote(order) + `}`)
	response := must(http.Post(kafka.RegistryURL()+"/subjects/orders-value/versions", "application/json", body))
	defer response.Body.Close()
	return response.StatusCode
}

func TestRecordsAreWrittenAndReadAsData(t *testing.T) {
	kafka := ottla.Start(t, ottla.Topic("orders"), ottla.Registry())
	data, short := []byte(`{"order_id":21}`), []byte{0, 0, 0, 0, 1}
	register(kafka)

	must(kafka.WriteRecords("orders", ottla.NewRecord{Value: data, ValueSchema: &ottla.Schema{}}, ottla.NewRecord{Value: short}))

	equal(t, must(kafka.ReadRecords("orders"))[0].Value, []byte{0, 0, 0, 0, 1, 42})
	good, bad := must(kafka.ReadDecodedRecords("orders"))[0], must(kafka.ReadDecodedPartition("orders", 0, 1))[0]
	equal(t, good.Value, data)
	equal(t, good.ValueSchema, &ottla.Schema{ID: 1, Type: "AVRO"})
	equal(t, bad.Value, short)
	equal(t, strings.Contains(bad.ValueError, "order_id"), true)
	_, err := kafka.WriteRecords("orders", ottla.NewRecord{Value: []byte("{}"), ValueSchema: good.ValueSchema})
	fails(t, err, "order_id")
}

func TestAFaultFailsARegistration(t *testing.T) {
	kafka := ottla.Start(t, ottla.Registry())

	must(kafka.AddFault(ottla.Fault{API: "RegisterSchema", Error: "503"}))

	equal(t, []int{register(kafka), register(kafka)}, []int{503, 200})
}
