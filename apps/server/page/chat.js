// A model's text reaches the page only as text nodes, and never as markup.
const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
let messages = [];
let running = null;

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

async function call(path, options = {}) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${page.key.value.trim()}` };
  const response = await fetch(path, { headers, ...options });
  if (response.status === 401) page.key.hidden = false;
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the API key." : (await response.json()).error.message);
  return response;
}

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The answer broke off.");
    const events = (rest + value).split("\n\n");
    rest = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}

/** Prose, and the code between fences. A fence that is still open runs to the end. */
function blocks(text) {
  const found = [{ fence: "", lines: [] }];
  for (const line of text.split("\n")) {
    const { fence, lines } = found.at(-1);
    const [, marks, language] = line.match(/^\s*(`{3,})([^`]*)$/) ?? [];
    if (marks && !fence) found.push({ fence: marks, lines: [] });
    else if (marks?.startsWith(fence) && !language.trim()) found.push({ fence: "", lines: [] });
    else lines.push(line);
  }
  return found.map(({ fence, lines }) => ({ isCode: fence !== "", text: lines.join("\n") }));
}

function render({ isCode, text }) {
  if (isCode) return element("pre", element("code", text));
  const spans = text.trim().split(/`([^`\n]+)`/);
  return element("p", ...spans.map((span, i) => (i % 2 ? element("code", span) : span)));
}

/** One answer on the page. */
class AnswerView {
  node = page.answer.content.firstElementChild.cloneNode(true);
  message = { role: "assistant", content: "", reasoning_content: "" };
  // Until the usage comes, each chunk counts as a token.
  tokens = 0;
  ending = "";

  add({ choices: [choice], usage }) {
    this.start ??= performance.now();
    this.end = performance.now();
    this.tokens = usage?.completion_tokens ?? this.tokens + 1;
    this.message.content += choice?.delta.content ?? "";
    this.message.reasoning_content += choice?.delta.reasoning_content ?? "";
    if (choice?.finish_reason === "length") this.ending = "cut short";
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const follows = page.turns.scrollHeight - page.turns.scrollTop - page.turns.clientHeight < 40;
    const seconds = (this.end - this.start) / 1000;
    const rate = seconds > 0 && `${((this.tokens - 1) / seconds).toFixed(1)} tokens/s`;
    this.node.querySelector("details").hidden = !this.message.reasoning_content;
    this.node.querySelector(".reasoning").textContent = this.message.reasoning_content;
    this.node.querySelector(".text").replaceChildren(...blocks(this.message.content).map(render));
    this.node.querySelector(".rate").textContent = [`${this.tokens} tokens`, rate, this.ending].filter(Boolean).join(", ");
    if (follows) page.turns.scrollTop = page.turns.scrollHeight;
  }
}

function setRunning(controller) {
  running = controller;
  page.send.hidden = page.clear.disabled = controller !== null;
  page.stop.hidden = controller === null;
}

async function ask(content) {
  const question = Object.assign(element("article", content), { className: "user" });
  const view = new AnswerView();
  const asked = [...messages, { role: "user", content }];
  const request = { model: page.model.value || null, messages: asked, stream: true, stream_options: { include_usage: true } };
  page.turns.append(question, view.node);
  page.turns.scrollTop = page.turns.scrollHeight;
  page.problem.textContent = page.message.value = "";
  setRunning(new AbortController());
  try {
    const response = await call("v1/chat/completions", { method: "POST", body: JSON.stringify(request), signal: running.signal });
    for await (const chunk of chunks(response)) view.add(chunk);
  } catch (error) {
    view.ending = "stopped";
    if (!running.signal.aborted) page.problem.textContent = error.message;
  }
  setRunning(null);
  view.draw();
  if (view.tokens > 0) {
    messages = [...asked, { ...view.message, reasoning_content: view.message.reasoning_content || null }];
  } else {
    // Nothing came, so the question goes back to be sent again.
    question.remove();
    view.node.remove();
    page.message.value ||= content;
  }
}

async function listModels() {
  try {
    const { data } = await (await call("v1/models")).json();
    page.model.replaceChildren(...data.filter((model) => model.can_generate).map(({ id }) => new Option(id, id)));
    page.problem.textContent = "";
  } catch (error) {
    page.problem.textContent = error.message;
  }
}

page.composer.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!running && page.message.value.trim()) ask(page.message.value);
});
page.message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  page.composer.requestSubmit();
});
page.stop.addEventListener("click", () => running?.abort());
page.clear.addEventListener("click", () => {
  messages = [];
  page.turns.replaceChildren();
  page.message.focus();
});
page.key.addEventListener("change", listModels);
listModels();
