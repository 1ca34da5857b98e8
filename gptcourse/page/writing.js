// The form and the link, the loop that writes, and choosing a character.

const form = $("settings");
const MOST_TOKENS = 10000;
// Milliseconds between updates of the text, and of the panel that follows it. Laying the text out
// takes as long as a small model does, so a fast writer's characters appear a few at a time.
const [BEAT, GLANCE] = [50, 400];
const CALM = matchMedia("(prefers-reduced-motion: reduce)").matches;

// The text on show: its settings, and its `ids`, of which those from `written` on are the model's.
// With no prompt the model starts from a line break, which is `hidden`.
let story = null;

function say(message, isProblem = false) {
  $("status").textContent = message;
  $("status").classList.toggle("problem", isProblem);
}

function complain(error) {
  const cause = `This browser could not run the model (${error.message}).`;
  say(error instanceof Problem ? error.message : cause, true);
}

function numberIn(name, isValid, rule) {
  const typed = form.elements[name].value.trim().replace(",", ".");
  if (typed === "" || !isValid(Number(typed))) throw new Problem(rule);
  return Number(typed);
}

// A quotation mark that the model lacks becomes a form of it that it has, as in `fit_quotes`.
function fitQuote(mark, at, typed) {
  const forms = ["‘’'", '“”"'].find((forms) => forms.includes(mark));
  if (!forms) return mark;
  const [opening, closing, straight] = forms;
  const curly = /[\s([]/.test(typed[at - 1] ?? " ") ? opening : closing;
  return [mark, straight, curly].find((char) => IDS.has(char)) ?? mark;
}

function newStory(seed) {
  const prompt = Array.from(form.elements.prompt.value).map(fitQuote);
  const unknown = [...new Set(prompt)].filter((char) => !IDS.has(char));
  if (unknown.length) {
    throw new Problem(
      `This model knows only the characters of its text, which never had ` +
        `${unknown.map((char) => `“${visible(char)}”`).join(", ")}. Change the prompt, then press Write.`,
    );
  }
  const whole = (least, most) => (n) => Number.isInteger(n) && n >= least && n <= most;
  const ids = prompt.length ? prompt.map((char) => IDS.get(char)) : [IDS.get("\n") ?? 0];
  return {
    temperature: numberIn("temperature", (t) => t >= 0, "The temperature must be a number, 0 or more."),
    topK: numberIn("top_k", whole(1, Infinity), "Top-k must be a whole number, 1 or more."),
    tokens: numberIn("tokens", whole(0, MOST_TOKENS), `The length must be a whole number from 0 to ${MOST_TOKENS}.`),
    link: new URLSearchParams([...new FormData(form), ["seed", seed]]),
    ids,
    written: ids.length,
    hidden: prompt.length ? 0 : 1,
    busy: true,
    choice: null, // the position that the reader has chosen
  };
}

function showText() {
  for (let at = story.hidden + output.childElementCount; at < story.ids.length; at++) {
    const char = DATA.vocabulary[story.ids[at]];
    const span = output.appendChild(element("span", at < story.written ? "typed" : "", char));
    if (char === "\n") span.classList.add("break");
  }
}

function setBusy(busy) {
  output.setAttribute("aria-busy", busy);
  $("stop").setAttribute("aria-disabled", !busy); // not `disabled`, which would drop the focus
}

async function write(seed = Math.floor(Math.random() * 1e6)) {
  let own = (story = null); // `story` moves on if the reader starts again meanwhile
  output.replaceChildren();
  explainNothing();
  setBusy(true);
  try {
    own = story = newStory(seed);
    showText();
    say("Loading the runtime: about 12 MB, the first time.");
    await loadModel();
    await continueStory(own, randomNumbers(seed));
  } catch (error) {
    if (story !== own) return;
    setBusy(false);
    complain(error);
  }
}

async function continueStory(own, random) {
  const isLive = () => story === own && own.busy;
  if (isLive()) say("Writing…");
  own.started = performance.now();
  let [shownAt, explainedAt] = [-Infinity, -Infinity];
  while (isLive() && own.ids.length < own.written + own.tokens) {
    const prediction = await predict(own.ids);
    if (!isLive()) return;
    own.ids.push(draw(probabilities(prediction.logits, own.temperature, own.topK), random()));
    if (performance.now() - shownAt < BEAT) continue;
    shownAt = performance.now();
    showText();
    if (own.choice === null && shownAt - explainedAt > GLANCE) {
      explainedAt = shownAt;
      reveal(output.lastChild);
      if (!CALM) explain(own, own.ids.length - 1, prediction);
    }
  }
  if (isLive()) finish();
}

function finish() {
  if (!story?.busy) return;
  story.busy = false;
  showText();
  setBusy(false);
  const count = story.ids.length - story.written;
  const speed = Math.round((1000 * count) / (performance.now() - story.started));
  say(count ? `Wrote ${count.toLocaleString("en")} characters on this device, ${speed} a second.` : "");
  if (count && story.choice === null) choose(telling(story));
}

// A character near the end that shows the model at work: by a word's third letter it has
// something to go on, and still has a choice to make.
function telling({ ids }) {
  const isLetter = (at) => /\p{L}/u.test(DATA.vocabulary[ids[at]] ?? "");
  const isThird = (at) => isLetter(at) && isLetter(at - 1) && isLetter(at - 2) && !isLetter(at - 3);
  const at = ids.findLastIndex((_, i) => i > ids.length - 40 && isThird(i));
  return at < 0 ? ids.length - 1 : at;
}

// Scrolls the text alone: scrollIntoView would move the whole page under the reader.
function reveal(span) {
  const [box, frame] = [span, $("sheet")].map((part) => part.getBoundingClientRect());
  const margin = 2 * box.height;
  $("sheet").scrollTop += Math.max(0, box.bottom + margin - frame.bottom) + Math.min(0, box.top - margin - frame.top);
}

async function choose(at) {
  const own = story;
  if (!own || at < own.hidden || at >= own.ids.length) return;
  own.choice = at;
  try {
    const prediction = at ? await predict(own.ids.slice(0, at)) : null;
    if (story !== own || own.choice !== at) return;
    showText();
    reveal(spanOf(own, at));
    explain(own, at, prediction);
    $("spoken").textContent = `${$("why-title").textContent} ${$("verdict").textContent}`;
  } catch (error) {
    complain(error);
  }
}

function step(by) {
  if (story) choose((story.choice ?? story.ids.length) + by);
}

function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  form.reset();
  if (location.hash.includes("=")) form.elements.prompt.value = ""; // the example's is no default
  for (const name of ["prompt", "temperature", "top_k", "tokens"]) {
    if (link.get(name)) form.elements[name].value = link.get(name);
  }
  for (const slider of form.querySelectorAll("[type=range]")) slider.value = form.elements[slider.dataset.for].value;
  write(link.get("seed") ? Number(link.get("seed")) : undefined);
}

for (const slider of form.querySelectorAll("[type=range]")) {
  const box = form.elements[slider.dataset.for];
  slider.addEventListener("input", () => (box.value = slider.value));
  box.addEventListener("input", () => (slider.value = box.value));
}
form.addEventListener("submit", (event) => {
  event.preventDefault();
  write();
  if (story) history.replaceState(null, "", `#${story.link}`);
});
form.elements.prompt.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
$("stop").addEventListener("click", finish);
$("share").addEventListener("click", async () => {
  if (!story) return;
  history.replaceState(null, "", `#${story.link}`);
  try {
    await navigator.clipboard.writeText(location.href);
    say(location.protocol === "file:" ? "Copied. Until the page is online, the link works only here." : "Copied a link that writes this text.");
  } catch {
    say("The address bar now holds a link that writes this text.");
  }
});
$("earlier").addEventListener("click", () => step(-1));
$("later").addEventListener("click", () => step(1));
output.addEventListener("click", ({ target }) => {
  if (target !== output) choose([...output.children].indexOf(target) + story.hidden);
});
output.addEventListener("keydown", (event) => {
  const move = {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    ArrowUp: () => step(-10),
    ArrowDown: () => step(10),
    Home: () => choose(story.hidden),
    End: () => choose(story.ids.length - 1),
  }[event.key];
  if (!move || !story || event.altKey || event.metaKey) return;
  event.preventDefault();
  move();
});
addEventListener("hashchange", followLink);
followLink();
