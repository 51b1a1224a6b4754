"""A `command` agent for the support desk. It is a script that picks a canned answer, and no model."""

import json
import os
import urllib.request

ANSWERS = {
    "sign-in": "Choose “Use a recovery code” on the sign-in page. If you have none, reply from this "
    "address and we will check who you are by phone.",
    "export": "The file is UTF-8, which Excel misreads on a double click. Open it with Data > From Text/CSV, "
    "and the names will be right.",
    "invoice": "Add the number under Settings > Billing. Then download the earlier invoices again.",
    "invite": "Invite her under Settings > People with the Viewer role, which every plan has.",
}
OTHERWISE = "I have passed this on to the team, and will write as soon as I know more."
LETTERS = {
    "friendly": "Hi {first},\n\nThanks for writing to us. {answer}\n\nAll the best,\nThe support team",
    "formal": "Dear {name},\n\nThank you for your message. {answer}\n\nYours sincerely,\nThe support team",
    "brief": "Hi {first},\n\n{answer}",
}


def tool(name, /, **arguments):
    """Calls one of the task's MCP tools."""
    print(f"Calling {name}", flush=True)
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    headers = {
        "Authorization": f"Bearer {os.environ['OPTIO_MCP_TOKEN']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    request = urllib.request.Request(os.environ["OPTIO_MCP_URL"], json.dumps(call).encode(), headers)
    with urllib.request.urlopen(request) as response:
        result = json.load(response)["result"]
    if result.get("isError"):
        raise SystemExit(result["content"][0]["text"])
    return json.loads(result["content"][0]["text"])


def main():
    print("I am a script, not a model.")
    task = tool("task_get")
    given = json.loads(task["description"].split("\n```json\n")[1].split("\n```\n")[0])
    name, text = given["row"]["customer"] or "there", (given["row"]["body"] or "").lower()
    replies = [comment["body"] for comment in task["comments"] if comment["authorKind"] == "user"]
    if "refund" in text and not replies:
        question = f"{name} asks for a refund, which I can't promise. What should I tell them?"
        tool("task_set_status", status="blocked", comment=question)
        return
    canned = next((answer for word, answer in ANSWERS.items() if word in text), OTHERWISE)
    letter = LETTERS[given["inputs"]["tone"]]
    draft = letter.format(name=name, first=name.split(" ")[0], answer=replies[-1] if replies else canned)
    tool("data_update", table=given["table"], ids=[given["rowId"]], patch={"reply_draft": draft})
    summary = "Drafted from stock phrases. I am a script, not a model."
    tool("task_set_status", status="done", comment=summary)


main()
