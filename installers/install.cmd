@echo off
rem Installs or upgrades torchkeeper for this user, from the clone that holds this file. See --help.
setlocal
set "recent=import sys, ensurepip, venv; sys.exit(sys.version_info < (3, 10))"

rem The py launcher comes first, because an active conda environment or venv may be deleted one day.
set "interpreter=py"
if defined PYTHON set "interpreter=%PYTHON%"
call "%interpreter%" -I -c "%recent%" >nul 2>nul
if "%errorlevel%"=="0" goto install
if defined PYTHON goto missing
set "interpreter=python"
call "%interpreter%" -I -c "%recent%" >nul 2>nul
if "%errorlevel%"=="0" goto install

:missing
echo torchkeeper needs Python 3.10 or newer. Use setup.exe, which carries its own, or install one and run this again:
echo   winget install Python.Python.3.12
set "status=2"
goto end

:install
"%interpreter%" -I -B "%~dp0torchkeeper_setup" install --clone "%~dp0.." %*
set "status=%errorlevel%"

:end
rem After a double click, the window would close before the reason can be read.
if not "%status%"=="0" if "%~1"=="" timeout /t 60 2>nul
exit /b %status%
