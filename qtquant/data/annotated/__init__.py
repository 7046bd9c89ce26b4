"""Sets of images whose labels are boxes or masks: YOLO, COCO, VOC, and folders of masks."""
