; The wizard around torchkeeper_setup, which does the installing. Built by build_setup_exe.py.
Target amd64-unicode
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma

!include FileFunc.nsh
!include LogicLib.nsh
!include MUI2.nsh
!include WinVer.nsh

!define CURRENT_VERSION "Software\Microsoft\Windows\CurrentVersion"
!define APPS_KEY "${CURRENT_VERSION}\Uninstall\torchkeeper"
!define ERROR_FILE "$TEMP\torchkeeper-setup-error.txt"

Name "torchkeeper"
OutFile "torchkeeper-setup.exe"
BrandingText "torchkeeper ${VERSION}"
InstallDir "$LOCALAPPDATA\Programs\torchkeeper"
InstallDirRegKey HKCU "${APPS_KEY}" "InstallLocation"

VIProductVersion "${VERSION_NUMBERS}"
VIAddVersionKey "ProductName" "torchkeeper"
VIAddVersionKey "FileDescription" "torchkeeper setup"
VIAddVersionKey "FileVersion" "${VERSION}"
VIAddVersionKey "LegalCopyright" "See THIRD-PARTY-NOTICES.txt for the bundled software"

Var Options
Var PurgeBox

!define MUI_ICON "runtime\torchkeeper.ico"
!define MUI_UNICON "runtime\torchkeeper.ico"
!define MUI_WELCOMEFINISHPAGE_BITMAP "${NSISDIR}\Contrib\Graphics\Wizard\nsis3-grey.bmp"

!define MUI_WELCOMEPAGE_TITLE "Install torchkeeper ${VERSION}"
!define MUI_WELCOMEPAGE_TEXT "torchkeeper watches your PyTorch installs, says what broke or got slower, and fixes \
it in one click.$\r$\n$\r$\nIt installs for you alone, needs no administrator, and brings its own Python. It changes \
none of your apps until you ask it to.$\r$\n$\r$\nAn upgrade keeps your history and settings."
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!define MUI_FINISHPAGE_TITLE "torchkeeper is installed"
!define MUI_FINISHPAGE_TEXT "Its window opens in your web browser. Choose there which of your apps to watch.\
$\r$\n$\r$\nLater, open it from the Start menu, or click its icon near the clock."
!define MUI_FINISHPAGE_RUN
!define MUI_FINISHPAGE_RUN_TEXT "Open torchkeeper"
!define MUI_FINISHPAGE_RUN_FUNCTION OpenWindow
!define MUI_FINISHPAGE_LINK "Licences of the bundled software"
!define MUI_FINISHPAGE_LINK_LOCATION "$INSTDIR\THIRD-PARTY-NOTICES.txt"
!insertmacro MUI_PAGE_FINISH

UninstPage custom un.AskAboutPurge un.TakeAnswer
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE "English"

; Passes a flag of ours on to torchkeeper_setup under its name there.
!macro PassOn FLAG OPTION
    ${GetParameters} $0
    ClearErrors
    ${GetOptions} $0 "${FLAG}" $1
    ${IfNot} ${Errors}
        StrCpy $Options "$Options ${OPTION}"
    ${EndIf}
!macroend

; Runs torchkeeper_setup with no console window, and leaves its exit status in $0.
!macro RunSetup RUNTIME ARGUMENTS
    Delete "${ERROR_FILE}"
    nsExec::ExecToLog '"${RUNTIME}\python.exe" "${RUNTIME}\torchkeeper_setup" ${ARGUMENTS} --error-file "${ERROR_FILE}"'
    Pop $0
!macroend

!macro Fail
    StrCpy $2 ""
    FileOpen $1 "${ERROR_FILE}" r
    FileReadUTF16LE $1 $2
    FileClose $1
    SetDetailsView show
    MessageBox MB_ICONSTOP "That did not work. $2" /SD IDOK
    SetErrorLevel 1
    Abort
!macroend

Function .onInit
    ${IfNot} ${AtLeastWin10}
        MessageBox MB_ICONSTOP "torchkeeper needs Windows 10 or later." /SD IDOK
        SetErrorLevel 2
        Quit
    ${EndIf}
    !insertmacro PassOn "/AUTOSTART" "--autostart"
    !insertmacro PassOn "/NOAUTOSTART" "--no-autostart"
    !insertmacro PassOn "/NOSTART" "--no-start"
    !insertmacro PassOn "/NOPATH" "--no-modify-path"
FunctionEnd

Section
    InitPluginsDir
    DetailPrint "Unpacking..."
    SetDetailsPrint none
    SetOutPath "$PLUGINSDIR\runtime"
    File /r "runtime\*"
    WriteUninstaller "$PLUGINSDIR\runtime\uninstall.exe"
    SetOutPath "$TEMP"
    SetDetailsPrint both
    DetailPrint "Installing and starting torchkeeper..."
    ; The dot keeps a backslash at the end of the folder from escaping the quote.
    !insertmacro RunSetup "$PLUGINSDIR\runtime" 'install --folder "$INSTDIR\." $Options'
    ${If} $0 != 0
        !insertmacro Fail
    ${EndIf}
SectionEnd

Function OpenWindow
    Exec '"$INSTDIR\runtime\pythonw.exe" -I -m torchkeeper open'
FunctionEnd

Function un.onInit
    !insertmacro PassOn "/PURGE" "--purge"
FunctionEnd

Function un.AskAboutPurge
    !insertmacro MUI_HEADER_TEXT "Uninstall torchkeeper" "Your PyTorch installs keep working."
    nsDialogs::Create 1018
    Pop $0
    ${NSD_CreateLabel} 0 0 100% 24u "This stops torchkeeper and removes the program, its command and its menu entry."
    Pop $0
    ${NSD_CreateCheckbox} 0 32u 100% 12u "Also &remove restore points, backups, guards, defaults, history and settings"
    Pop $PurgeBox
    ${If} $Options != ""
        ${NSD_Check} $PurgeBox
    ${EndIf}
    ${NSD_CreateLabel} 11u 48u 95% 36u "A fix that set a variable then stops applying, and no fix can be undone. \
Leave this clear if you may install torchkeeper again."
    Pop $0
    nsDialogs::Show
FunctionEnd

Function un.TakeAnswer
    ${NSD_GetState} $PurgeBox $0
    StrCpy $Options ""
    ${If} $0 == ${BST_CHECKED}
        StrCpy $Options "--purge"
    ${EndIf}
FunctionEnd

Section "Uninstall"
    ${IfNot} ${FileExists} "$INSTDIR\.torchkeeper-program"
        MessageBox MB_ICONSTOP "torchkeeper is not installed in $INSTDIR." /SD IDOK
        SetErrorLevel 1
        Abort
    ${EndIf}
    ${If} $Options == ""
        StrCpy $Options "--keep-data"
    ${EndIf}
    SetOutPath "$TEMP"
    !insertmacro RunSetup "$INSTDIR\runtime" "uninstall $Options"
    ${If} ${FileExists} "${ERROR_FILE}"
        !insertmacro Fail
    ${ElseIf} $0 != 0
        DetailPrint "The install is damaged, so its entry in PATH and its data stay."
        DeleteRegValue HKCU "${CURRENT_VERSION}\Run" "torchkeeper"
        DeleteRegKey HKCU "Software\Classes\AppUserModelId\torchkeeper"
        DeleteRegKey HKCU "Software\Classes\torchkeeper"
        DeleteRegKey HKCU "${APPS_KEY}"
        Delete "$SMPROGRAMS\torchkeeper.lnk"
        Delete "$INSTDIR\THIRD-PARTY-NOTICES.txt"
        RMDir /r "$INSTDIR\bin"
    ${EndIf}
    SetDetailsPrint none
    RMDir /r "$INSTDIR\runtime"
    Delete "$INSTDIR\uninstall.exe"
    ${IfNot} ${FileExists} "$INSTDIR\runtime\*"
        Delete "$INSTDIR\.torchkeeper-program"
    ${EndIf}
    RMDir "$INSTDIR"
    SetDetailsPrint both
SectionEnd
