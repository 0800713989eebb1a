const [picture, scrubber, button, moment] = ["picture", "scrubber", "play", "moment"].map(id => document.getElementById(id));
const clip = JSON.parse(document.getElementById("frames").textContent);
const first = clip[0].time, last = clip.at(-1).time;
const period = (last - first) * clip.length / (clip.length - 1);  // the last frame is held as long as the others
let playing = null;

function show(index) {
  const frame = clip[index];
  scrubber.value = index;
  picture.src = frame.picture;
  moment.textContent = `frame ${frame.number}, ${frame.time.toFixed(2)} s`;
  for (const cursor of document.querySelectorAll(".cursor")) {
    const [low, high, start, end] = JSON.parse(cursor.dataset.scale);
    cursor.setAttribute("transform", `translate(${start + (end - start) * (frame.time - low) / (high - low)})`);
  }
}

function play() {
  const origin = performance.now() / 1000 - (clip[scrubber.valueAsNumber].time - first);
  const advance = () => {
    const time = first + (performance.now() / 1000 - origin) % period;
    const index = clip.findLastIndex(frame => frame.time <= time + 1e-6);
    if (index !== scrubber.valueAsNumber) show(index);
    playing = requestAnimationFrame(advance);
  };
  button.textContent = "Pause";
  advance();
}

function pause() {
  cancelAnimationFrame(playing);
  playing = null;
  button.textContent = "Play";
}

button.disabled = clip.length < 2;
button.onclick = () => playing === null ? play() : pause();
scrubber.oninput = () => { pause(); show(scrubber.valueAsNumber); };
show(scrubber.valueAsNumber);

// In a notebook the page is in a frame, which should be just as tall.
if (window.frameElement) {
  new ResizeObserver(() => { frameElement.style.height = `${document.body.offsetHeight + 1}px`; }).observe(document.body);
}
