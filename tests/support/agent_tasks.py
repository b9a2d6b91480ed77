"""Short ways to write the tasks of a workflow that agents work on."""


def task(name, *lines, agent="coder", table="tasks"):
    return "\n".join(
        ["", f"[[{table}]]", f'name = "{name}"', f'agent = "{agent}"', f'task_prompt = "Do {name}."', *lines, ""]
    )


def items(count):
    return f"for_each = {list(range(count))}"
