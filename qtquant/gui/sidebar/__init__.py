"""The left side, which reads from top to bottom as the job goes: model, samples, device, quantization, Run, runs."""
