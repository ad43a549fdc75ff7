"""`ottla acls` beside kafka-acls. Kafka's order of lines changes from one JVM to the next."""

from harness.checks import expect, expect_in
from suites.command_line.sides import Sides


def acl_changes(sides: Sides) -> None:
    def change(flags: str, shows: str, left: str) -> None:
        sides.twins(f"acls {flags}", shows, ordered=False)
        sides.left_alike("acls --list --principal User:TWIN", left, ordered=False)

    add = "--add --allow-principal User:TWIN"
    sides.twins(f"acls {add} --topic TWIN", "^Adding ACLs")
    change(f"{add} --topic ' TWIN ' --group TWIN", "operation=ALL", "GROUP, name=TWIN")
    change(
        f"{add} --deny-principal User:TWIN --allow-host 192.0.2.1 --allow-host 192.0.2.2"
        " --operation read --operation DescribeConfigs"
        " --topic TWIN --resource-pattern-type PREFIXED",
        "host=192.0.2.2, operation=DESCRIBE_CONFIGS",
        r"host=\*, operation=READ, permissionType=DENY",
    )
    change(
        f"{add} --producer --consumer --idempotent --topic TWIN-a --group TWIN-a"
        " --transactional-id TWIN",
        "IDEMPOTENT_WRITE",
        "TRANSACTIONAL_ID",
    )
    change(f"{add} --producer --topic TWIN-b --group TWIN-b --cluster", "CREATE", "TWIN-b")
    change(f"{add} --cluster kafka-cluster --operation ClusterAction", "CLUSTER", "CLUSTER_ACTION")
    change(f"{add} --user-principal TWIN --operation CreateTokens", "USER", "CREATE_TOKENS")
    change(f"{add} --delegation-token TWIN --operation Describe", "TOKEN", "DELEGATION_TOKEN")

    remove = "--remove --force"
    change(
        f"{remove} --allow-principal User:TWIN --consumer --topic TWIN-a --group TWIN-a", "^$", ""
    )
    change(f"{remove} --allow-principal User:TWIN --group TWIN", "^$", "(?s)^(?!.*GROUP)")
    change(f"{remove} --topic TWIN-b --resource-pattern-type match", "^$", "(?s)^(?!.*PREFIXED)")
    change(f"{remove} --topic TWIN --resource-pattern-type any", "^$", "TWIN-a")


def acl_listings(sides: Sides) -> None:
    sides.given("acls --add --allow-principal User:NAME --consumer --topic NAME-a --group NAME")
    sides.given("acls --add --deny-principal User:* --topic NAME --resource-pattern-type prefixed")
    sides.same("acls --list --group NAME", "GROUP, name=NAME")
    sides.same("acls --list --topic NAME", "^$")
    for flags, shows in [
        ("", "DENY"),
        ("--topic NAME-a --group NAME --cluster", "DESCRIBE"),
        ("--topic NAME-a --resource-pattern-type match", "PREFIXED"),
        ("--topic NAME --resource-pattern-type any", "PREFIXED"),
        ("--principal User:NAME --principal User:nobody", "principal `User:nobody`"),
    ]:
        sides.same(f"acls --list {flags}", shows, ordered=False)


def acl_refusals(sides: Sides) -> None:
    add = "--add --allow-principal User:NAME"
    for flags in [
        "--topic NAME",
        "--list --add",
        "--list --allow-principal User:NAME",
        "--add --topic NAME",
        add,
        f"{add} --topic NAME --principal User:NAME",
        f"{add} --topic NAME --resource-pattern-type match",
        f"{add} --cluster --resource-pattern-type prefixed",
        f"{add} --group NAME --operation Write",
        f"{add} --topic NAME --operation Fly",
        f"{add} --topic NAME --idempotent",
        f"{add} --producer --group NAME",
        f"{add} --producer --topic NAME --operation Read",
        f"{add} --consumer --topic NAME",
        f"{add} --consumer --topic NAME --group NAME --cluster",
    ]:
        sides.same(f"acls {flags}", "^$", status=1)
    # Kafka's tool goes on with a stack trace.
    line = f"acls {add} --topic ''"
    (their_status, theirs), (status, ours) = sides.kafka(line), sides.ottla(line)
    expect((status, ours), (their_status, theirs[: len(ours)]))
    expect_in("InvalidRequestException: Invalid empty resource name\n", ours)
