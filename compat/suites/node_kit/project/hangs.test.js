const { writeFileSync } = require("node:fs");
const { connect } = require("ottla");
const { placeOrder } = require("./shop");

test("hangs on purpose, until it is killed", async () => {
  await connect().createTopic("orders");
  await placeOrder(process.env.KAFKA_BOOTSTRAP_SERVERS);
  writeFileSync(process.env.HANGING, "");
  await new Promise(() => {});
});
