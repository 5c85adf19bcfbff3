"""py360convert's side of the benchmark: `survey_peer.py PHOTOS OUTPUT [CHECKPOINT]`.

It writes four views of 2048² or, given a Mask2Former, the masks of four views of 512².
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import py360convert

photos, output, *checkpoint = map(Path, sys.argv[1:])
output.mkdir(exist_ok=True)
side = 512 if checkpoint else 2048
if checkpoint:
    import torch
    import transformers

    network = transformers.Mask2FormerForUniversalSegmentation.from_pretrained(checkpoint[0]).eval()

began = time.perf_counter()
for path in sorted(photos.iterdir()):
    panorama = cv2.imread(str(path))
    for yaw in (0, 90, 180, -90):
        view = py360convert.e2p(panorama, 90, yaw, 0, (side, side))
        if not checkpoint:
            cv2.imwrite(str(output / f"{path.stem}_{yaw}.jpg"), view)
            continue
        with torch.inference_mode():
            found = network(torch.from_numpy(view / np.float32(255)).permute(2, 0, 1)[None])
            classes = found.class_queries_logits.softmax(2)[0, :, :-1]
            scores = torch.einsum("qc,qhw->chw", classes, found.masks_queries_logits[0].sigmoid())
            mask = torch.nn.functional.interpolate(scores[None], side, mode="bilinear")[0].argmax(0)
        cv2.imwrite(str(output / f"{path.stem}_{yaw}.png"), mask.byte().numpy())
(output / "seconds").write_text(str(time.perf_counter() - began))
