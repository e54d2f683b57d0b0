// Runs on the audio thread, and posts frames of 0.1 s as PCM16. A message asks for the last one.
class Capture extends AudioWorkletProcessor {
  frame = new Int16Array(Math.round(sampleRate / 10));
  filled = 0;

  constructor() {
    super();
    this.port.onmessage = () => this.post(true);
  }

  post(last) {
    this.port.postMessage({ samples: this.frame.slice(0, this.filled), last });
    this.filled = 0;
  }

  process([[channel = []]]) {
    for (const sample of channel) {
      this.frame[this.filled++] = Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
      if (this.filled === this.frame.length) this.post(false);
    }
    return true;
  }
}

registerProcessor("capture", Capture);
