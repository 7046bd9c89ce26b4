; Inno Setup's recipe. `build.py` gives it Version and Application, the frozen folder.
#define Window "{app}\qtquant-window.exe"

[Setup]
AppId=org.qtquant.qtquant
AppName=qtquant
AppVersion={#Version}
DefaultDirName={autopf}\qtquant
DisableProgramGroupPage=yes
LicenseFile=..\..\LICENSE
; For one user unless asked otherwise, so that it needs no administrator.
PrivilegesRequired=lowest
PrivilegesRequiredOverridesAllowed=dialog
ArchitecturesAllowed=x64compatible
ArchitecturesInstallIn64BitMode=x64compatible
MinVersion=10.0
ChangesAssociations=yes
UninstallDisplayIcon={#Window}

[InstallDelete]
; An earlier version's libraries would otherwise stay beside the new ones.
Type: filesandordirs; Name: "{app}\_internal"

[Files]
Source: "{#Application}\*"; DestDir: "{app}"; Flags: recursesubdirs ignoreversion

[Icons]
Name: "{autoprograms}\qtquant"; Filename: "{#Window}"

[Registry]
Root: HKA; Subkey: "Software\Classes\qtquant.File"; ValueType: string; ValueData: "qtquant project or model"; Flags: uninsdeletekey
Root: HKA; Subkey: "Software\Classes\qtquant.File\shell\open\command"; ValueType: string; ValueData: """{#Window}"" ""%1"""
Root: HKA; Subkey: "Software\Classes\.qtquant"; ValueType: string; ValueData: "qtquant.File"; Flags: uninsdeletevalue
; Models only gain an entry under "Open with".
Root: HKA; Subkey: "Software\Classes\.onnx\OpenWithProgids"; ValueType: string; ValueName: "qtquant.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.tflite\OpenWithProgids"; ValueType: string; ValueName: "qtquant.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.keras\OpenWithProgids"; ValueType: string; ValueName: "qtquant.File"; Flags: uninsdeletevalue
Root: HKA; Subkey: "Software\Classes\.h5\OpenWithProgids"; ValueType: string; ValueName: "qtquant.File"; Flags: uninsdeletevalue

[Run]
Filename: "{#Window}"; Description: "Open qtquant"; Flags: postinstall nowait skipifsilent
