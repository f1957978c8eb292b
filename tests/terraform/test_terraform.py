"""The example configuration lives its whole life under OpenTofu and the AWS provider."""

import json
import re
import shutil
import subprocess

from aws import bodies, client_for
from harness import ROOT

# The provider imports only a URL of AWS's form. Nothing resolves this name, since every call goes to `endpoints`.
PUBLIC_URL = "https://sqs.us-east-1.usher.invalid"
PROVIDERS = ROOT / ".tools/conda/terraform-provider-aws/plugins"


def test_apply_plan_change_import_and_destroy(start_server, tmp_path):
    tenant = start_server(USHER_PUBLIC_URL=PUBLIC_URL).tenant()
    sqs, sns = client_for(tenant), client_for(tenant, service="sns")
    shutil.copy(ROOT / "examples/terraform/main.tf", tmp_path)
    # In place of `init`, which would go to a registry, and have every command hash a program of 1.3 GB.
    [provider] = PROVIDERS.rglob("terraform-provider-aws*")
    override = f'provider_installation {{\n dev_overrides {{\n "hashicorp/aws" = "{provider.parent}"\n }}\n}}\n'
    (tmp_path / "tofurc").write_text(override)
    env = tenant.aws_env() | {"TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc"), "TF_VAR_usher_url": tenant.server.url}
    del env["AWS_ENDPOINT_URL"]

    def tofu(command, *args):
        done = subprocess.run(
            ["tofu", command, "-no-color", "-input=false", *args], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def arrivals():
        for region in ("eu", "us"):
            attributes = {"region": {"DataType": "String", "StringValue": region}}
            topic = f"arn:aws:sns:us-east-1:{tenant.id}:order-events"
            sns.publish(TopicArn=topic, Message=region, MessageAttributes=attributes)
        return bodies(sqs.receive_message(QueueUrl="orders", WaitTimeSeconds=20)["Messages"])

    assert "5 added, 0 changed" in tofu("apply", "-auto-approve")
    tofu("plan", "-detailed-exitcode")
    assert arrivals() == ["eu"]

    env |= {"TF_VAR_visibility_timeout_seconds": "90", "TF_VAR_regions": '["us"]'}
    assert "0 added, 2 changed, 0 destroyed" in tofu("apply", "-auto-approve")
    assert arrivals() == ["us"]
    attributes = tenant.rest("GET", "/api/v1/queues/orders")["attributes"]
    assert (attributes["visibilityTimeoutSeconds"], attributes["encrypted"]) == (90, True)

    state = tmp_path / "terraform.tfstate"
    imports = [
        {"to": f"{resource['type']}.{resource['name']}", "id": resource["instances"][0]["attributes"]["id"]}
        for resource in json.loads(state.read_text())["resources"]
    ]
    assert f"{PUBLIC_URL}/{tenant.id}/orders" in [one["id"] for one in imports]
    state.unlink()
    (tmp_path / "imports.tf.json").write_text(json.dumps({"import": imports}))
    output = tofu("apply", "-auto-approve")
    assert "5 imported, 0 added, 1 changed, 0 destroyed" in output
    # These exist only in the provider, so an import from AWS lacks them too.
    assert re.findall(r"^ +[-+~] (\w+) +=", output, re.MULTILINE) == [
        "confirmation_timeout_in_minutes",
        "endpoint_auto_confirms",
    ]

    assert "5 destroyed" in tofu("destroy", "-auto-approve")
    for kind in ("queues", "topics", "subscriptions"):
        assert tenant.rest("GET", f"/api/v1/{kind}")[kind] == []
