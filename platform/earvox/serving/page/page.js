import { microphone, playback } from "./sources.js";

const $ = (id) => document.getElementById(id);
const say = (text) => ($("status").textContent = text);
let listing, subtitles, stop;

async function load() {
  const key = $("key").value;
  const reply = await fetch("v1/models", { headers: key ? { Authorization: `Bearer ${key}` } : {} });
  const body = await reply.json();
  $("unlock").hidden = reply.status !== 401;
  if (!reply.ok) return say(reply.status === 401 && !key ? "Enter the API key." : body.error.message);
  listing = body;
  $("model").textContent = listing.model;
  const adapters = [...new Set(listing.data.map((entry) => entry.adapter))];
  $("adapter").replaceChildren(...adapters.map((name) => new Option(name, name)));
  $("adapters").hidden = adapters.length < 2;
  fill($("source"), Object.entries(listing.sources), listing.language);
  offerTargets();
  offerValues();
  setBusy(false);
  say("Ready.");
}

function fill(select, languages, chosen) {
  languages.sort((a, b) => a[1].localeCompare(b[1]));
  select.replaceChildren(...languages.map(([c, name]) => new Option(name, c, false, c === chosen)));
}

function offerTargets() {
  const [source, { pivot }] = [$("source").value, listing];
  const possible = ([code]) => code !== source && (!pivot || pivot === source || pivot === code);
  const chosen = $("target").value || listing.to_language || "de";
  fill($("target"), Object.entries(listing.targets).filter(possible), chosen);
}

const adapter = () => listing.data.find((entry) => entry.adapter === $("adapter").value);

function offerValues() {
  const { values, value } = adapter();
  Object.assign($("trade"), { max: values.length - 1, disabled: !values.length });
  $("trade").value = values.indexOf(value);
}

function setBusy(busy) {
  for (const id of ["settings", "microphone", "choose"]) $(id).disabled = busy;
  $("stop").disabled = true;
}

function connect() {
  const url = new URL("v1/simulstream", location.href.replace(/^http/, "ws"));
  url.search = new URLSearchParams({
    language: $("source").value,
    to_language: $("target").value,
    adapter: $("adapter").value,
    value: adapter().values[$("trade").value] ?? "",
    subtitles: "srt,vtt",
  });
  // A subprotocol may not hold every character that a key can.
  const key = encodeURIComponent($("key").value).replace(/\(/g, "%28").replace(/\)/g, "%29");
  const socket = new WebSocket(url, key ? ["realtime", `openai-insecure-api-key.${key}`] : []);
  return new Promise((resolve, reject) => {
    socket.onopen = () => resolve(socket);
    socket.onerror = () => reject(new Error("The server cannot be reached."));
  });
}

// Returns what shows one step. `seconds` tells how much audio has been recorded.
function captions(seconds) {
  const box = Object.assign($("captions"), { lang: $("target").value, textContent: "" });
  let paragraph, waitingSince;
  subtitles = { srt: "", vtt: "WEBVTT\n\n" };
  $("srt").disabled = $("vtt").disabled = true;
  return (step) => {
    waitingSince ??= step.speech?.[0];
    if (step.new) {
      const following = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      (paragraph ??= box.appendChild(document.createElement("p"))).append(step.new);
      if (following) box.scrollTop = box.scrollHeight;
      $("lag").textContent = `${(seconds() - (waitingSince ?? step.end_seconds)).toFixed(1)} s`;
    }
    if (step.new || step.final) waitingSince = undefined;
    if (step.final) paragraph = undefined;
    for (const form of ["srt", "vtt"]) {
      subtitles[form] += step[form];
      if (step[form]) $(form).disabled = false;
    }
  };
}

async function translate(open) {
  const context = new AudioContext();
  let source, socket;
  setBusy(true);
  say("Starting…");
  try {
    await context.audioWorklet.addModule("page/capture.js");
    source = await open(context);
    socket = await connect();
    await converse(context, source, socket);
    say("Finished.");
  } catch (error) {
    say(error.message);
  } finally {
    source?.stop();
    socket?.close();
    context.close();
    setBusy(false);
    $("microphone").focus();
  }
}

function converse(context, source, socket) {
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const capture = new AudioWorkletNode(context, "capture", mono);
  const started = performance.now();
  const show = captions(() => (performance.now() - started) / 1000);
  socket.send(JSON.stringify({ sample_rate: context.sampleRate }));
  capture.port.onmessage = ({ data: { samples, last } }) => {
    socket.send(samples);
    if (!last) return;
    capture.port.onmessage = null;
    socket.send(JSON.stringify({ end_of_stream: true }));
  };
  stop = () => {
    source.stop();
    capture.port.postMessage("stop");
    $("stop").disabled = true;
    say("Finishing…");
  };
  source.node.connect(capture);
  $("stop").disabled = false;
  $("stop").focus();
  say("Listening.");
  return new Promise((resolve, reject) => {
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.error) reject(new Error(message.error));
      else if (message.end_of_processing) resolve();
      else show(message);
    };
    socket.onclose = () => reject(new Error("The connection was lost."));
    Promise.resolve(source.start()).catch(reject);
  });
}

function download(form) {
  const href = URL.createObjectURL(new Blob([subtitles[form]], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: `captions.${form}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const loadOrSay = () => load().catch(() => say("The server cannot be reached."));
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  loadOrSay();
};
$("source").onchange = offerTargets;
$("adapter").onchange = offerValues;
$("microphone").onclick = () => translate(microphone);
$("choose").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  translate(playback(target.files[0], () => stop()));
  target.value = "";
};
$("stop").onclick = () => stop();
for (const form of ["srt", "vtt"]) $(form).onclick = () => download(form);
loadOrSay();
