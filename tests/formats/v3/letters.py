def write(ctx):
    text = f"We hear that {ctx.key} is {ctx.item['status']}."
    ctx.publish("letter.txt", text)
    return {"text": text}
