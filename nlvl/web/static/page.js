// What users typed or named reaches the page through textContent alone.
const $ = (id) => document.getElementById(id);
const player = $("player"), POLL_MS = 250, PIXELS_PER_INCH = 116;
let video = null, stopAt = Infinity, asking = false, watching = false;

function clock(seconds) {
  const tenths = Math.round(seconds * 10), minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return minutes < 60 ? `${minutes}:${rest}` : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function fault(error) {
  $("fault").hidden = !error;
  $("fault").textContent = error?.message ?? "";
}

function busy(text, done, total) {
  $("busy").hidden = !text;
  $("doing").textContent = text;
  if (total) $("progress").value = done / total; else $("progress").removeAttribute("value");
}

async function call(path, method = "GET", body) {
  const response = await fetch(path, { method, body: body && JSON.stringify(body), headers: { "X-Nlvl": "1" } });
  const answer = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function play(start, end, button) {
  for (const other of document.querySelectorAll("[aria-current]")) other.removeAttribute("aria-current");
  button.ariaCurrent = "true";
  player.currentTime = start;
  stopAt = end;
  player.scrollIntoView({ block: "nearest" });
  player.play().catch(() => {});
}

function entry({ start, end }, ...parts) {
  const item = document.createElement("li"), button = item.appendChild(document.createElement("button"));
  for (const [tag, text, className = ""] of parts) {
    button.append(Object.assign(document.createElement(tag), { textContent: text, className }));
  }
  button.onclick = () => play(start, end, button);
  return item;
}

async function watch() {
  if (watching) return;
  watching = true;
  try {
    while (video) {
      const own = video, state = await call(`videos/${own}`).catch((error) => { if (own === video) throw error; });
      if (own !== video) continue;
      if (state.error) fault(new Error(state.error));
      if (state.playable && !player.getAttribute("src")) player.src = `videos/${own}/file`;
      if (state.chapters && $("contents").hidden) {
        $("chapters").replaceChildren(...state.chapters.map((one) => entry(one, ["b", clock(one.start)], ["span", one.title])));
        $("contents").hidden = false;
      }
      const counting = state.done < state.total, converting = !state.playable && !state.error;
      busy(counting ? `Encoding clips: ${state.done} of ${state.total}` : asking ? "Searching" : converting ? "Preparing the player" : "",
        state.done, counting && state.total);
      if (!state.working && !asking && !converting) break;
      await new Promise((wake) => setTimeout(wake, POLL_MS));
    }
  } catch (error) {
    busy("");
    fault(error);
  }
  watching = false;
}

async function encodeAhead() {
  if (video) await call(`videos/${video}/ahead`, "POST", { ahead: !$("budget").value }).then(watch, fault);
}

async function upload(file) {
  if (!file) return;
  fault();
  const { max_upload: limit } = await call("limits");
  if (file.size > limit) throw new Error(`${file.name} is over the limit of ${Math.round(limit / 2 ** 20)} MB.`);
  video = null;
  player.removeAttribute("src");
  player.load();
  for (const id of ["work", "result", "contents"]) $(id).hidden = true;
  $("timeline").replaceChildren();
  const request = new XMLHttpRequest();
  request.open("POST", `videos?name=${encodeURIComponent(file.name)}`);
  request.setRequestHeader("X-Nlvl", "1");
  request.responseType = "json";
  request.upload.onprogress = (event) => busy(`Uploading ${file.name}`, event.loaded, event.total);
  await new Promise((done) => { request.onloadend = done; request.send(file); });
  busy("");
  if (request.status !== 200) throw new Error(request.response?.error ?? "The upload failed.");
  video = request.response.id;
  $("name").textContent = `${file.name}, ${clock(request.response.duration)}`;
  $("invite").textContent = "Another video";
  $("drop").className = "small";
  $("work").hidden = false;
  $("query").focus({ preventScroll: true });
  await encodeAhead();
}

async function ask() {
  const own = video, inches = $("work").clientWidth / PIXELS_PER_INCH;
  const found = await call(`videos/${own}/locate`, "POST", { query: $("query").value, budget: $("budget").value || null, inches });
  if (own !== video) return;
  $("asked").textContent = found.query;
  $("looked").textContent = `${found.moments.length ? "" : "No match. "}Looked at ${found.clips_encoded} of ${found.clips_total} clips.`
    + (found.skipped_sound ? " The sound was not searched; to search it, start the server with --speech." : "");
  $("moments").replaceChildren(...found.moments.map((moment, rank) => entry(moment,
    ["span", rank + 1, "quiet"], ["b", `${clock(moment.start)} – ${clock(moment.end)}`], ["span", `score ${moment.score.toFixed(2)}`, "quiet"],
    ...(moment.quote === null ? [] : [["span", moment.matched.join(" and "), "quiet"], ["q", moment.quote]]))));
  $("result").hidden = false;
  const picture = new DOMParser().parseFromString(found.timeline, "image/svg+xml").documentElement;
  picture.querySelector("style")?.remove();
  $("timeline").replaceChildren(picture);
  $("moments").querySelectorAll("button").forEach((button, rank) => { $(`moment-${rank}`).onclick = button.onclick; });
}

$("ask").onsubmit = async (event) => {
  event.preventDefault();
  fault();
  $("find").disabled = asking = true;
  watch();
  await ask().catch(fault);
  $("find").disabled = asking = false;
};
$("budget").onchange = encodeAhead;
$("file").onchange = () => upload($("file").files[0]).catch(fault).finally(() => { $("file").value = ""; });
document.ondragover = (event) => { event.preventDefault(); $("drop").classList.add("over"); };
document.ondragleave = () => $("drop").classList.remove("over");
document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.remove("over");
  upload(event.dataTransfer.files[0]).catch(fault);
};
player.ontimeupdate = () => {
  if (player.currentTime < stopAt) return;
  if (player.currentTime < stopAt + 1) player.pause();
  stopAt = Infinity;
};
