"""Loading a ruleset into one fwd, and reading what `fwdctl firewall` says of it."""

from contextlib import contextmanager

from rig.control import answer


def nft(router, text):
    router.inside.run("nft", "--file", "-", stdin=text)
    router.sync()


def chain(hook, *rules, policy="accept"):
    return "\n".join([f"chain {hook} {{ type filter hook {hook} priority 0; policy {policy};",
                      *rules, "}"])


def table(*parts, name="inet filter"):
    return "\n".join([f"table {name} {{", *parts, "}\n"])


@contextmanager
def ruleset(router, *tables):
    nft(router, "".join(tables))
    try:
        yield
    finally:
        nft(router, "flush ruleset")


def by_comment(router):
    return {rule["comment"]: rule for rule in answer(router, "firewall")["rules"]}
