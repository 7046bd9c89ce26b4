<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-qtquant-project">
    <comment>qtquant project</comment>
    <sub-class-of type="application/zip"/>
    <icon name="qtquant"/>
    <glob pattern="*.qtquant"/>
  </mime-type>
  <mime-type type="application/x-tflite">
    <comment>TensorFlow Lite model</comment>
    <magic><match type="string" offset="4" value="TFL3"/></magic>
    <glob pattern="*.tflite"/>
  </mime-type>
  <mime-type type="application/x-onnx">
    <comment>ONNX model</comment>
    <glob pattern="*.onnx"/>
  </mime-type>
  <mime-type type="application/x-keras">
    <comment>Keras model</comment>
    <sub-class-of type="application/zip"/>
    <glob pattern="*.keras"/>
  </mime-type>
</mime-info>
