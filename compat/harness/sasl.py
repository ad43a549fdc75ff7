"""A cluster whose one listener has SASL, for the outside tests that need that."""

LISTENER = "SASL_PLAINTEXT"
USER, PASSWORD = "ann", "secret"
MODULES = "org.apache.kafka.common.security"
PLAIN = f'{MODULES}.plain.PlainLoginModule required username="broker" password="{PASSWORD}"'
LOGINS = {
    "PLAIN": f'{PLAIN} user_broker="{PASSWORD}" user_{USER}="{PASSWORD}";',
    "SCRAM-SHA-256": f"{MODULES}.scram.ScramLoginModule required;",
    "OAUTHBEARER": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required"
    ' unsecuredLoginStringClaim_sub="broker";',
}
SETTINGS = {
    "listener.security.protocol.map": f"{LISTENER}:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "inter.broker.listener.name": LISTENER,
    "sasl.mechanism.inter.broker.protocol": "PLAIN",
    "sasl.enabled.mechanisms": ",".join(LOGINS),
} | {
    f"listener.name.{LISTENER}.{mechanism}.sasl.jaas.config".lower(): login
    for mechanism, login in LOGINS.items()
}
# For the --command-config of Kafka's tools.
TOOL_PROPERTIES = f"security.protocol={LISTENER}\nsasl.mechanism=PLAIN\nsasl.jaas.config={PLAIN};\n"
