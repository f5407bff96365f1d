@echo off
rem A fake of the script that sets up a Visual Studio developer prompt. Installing it fills in the names in braces.
rem It uses no blocks in parentheses, because the parenthesis in "Program Files (x86)" would end them.
set "__host="
set "__target="
set "__wanted={default_toolset}"
set "__toolset="

:next_argument
if "%~1"=="" goto banner
rem cmd splits arguments at an equals sign, so the version arrives as the next argument.
if /i "%~1"=="-vcvars_ver" goto toolset_argument
set "__pair="
if /i "%~1"=="x86" set "__pair=x86 x86"
if /i "%~1"=="x64" set "__pair=x64 x64"
if /i "%~1"=="amd64" set "__pair=x64 x64"
if /i "%~1"=="x86_amd64" set "__pair=x86 x64"
if /i "%~1"=="amd64_arm64" set "__pair=x64 arm64"
if /i "%~1"=="x64_arm64" set "__pair=x64 arm64"
if /i "%~1"=="arm64" set "__pair=arm64 arm64"
if not defined __pair goto invalid_argument
call :set_architectures %__pair%
shift /1
goto next_argument

:toolset_argument
set "__wanted=%~2"
shift /1
shift /1
goto next_argument

:banner
if not defined __target goto usage
echo **********************************************************************
echo ** Visual Studio Developer Command Prompt v{major}.{minor}.0
echo **********************************************************************
pushd "%~dp0..\..\.."
set "VSINSTALLDIR=%CD%\"
cd VC\Tools\MSVC
for /d %%d in (%__wanted%*) do set "__toolset=%%d"
popd
set "VisualStudioVersion={major}.0"
set "VSCMD_VER={major}.{minor}.0"
set "VSCMD_ARG_HOST_ARCH=%__host%"
set "VSCMD_ARG_TGT_ARCH=%__target%"
if not defined __toolset goto missing_toolset

set "VCINSTALLDIR=%VSINSTALLDIR%VC\"
set "VCToolsVersion=%__toolset%"
set "VCToolsInstallDir=%VCINSTALLDIR%Tools\MSVC\%__toolset%\"
set "WindowsSdkDir=%ProgramFiles(x86)%\Windows Kits\10\"
set "WindowsSDKVersion={sdk}\"
rem Like the real script, this one does not check that the target's compiler is installed.
if not "%__host%"=="%__target%" set "PATH=%VCToolsInstallDir%bin\Host%__host%\%__host%;%PATH%"
set "PATH=%VCToolsInstallDir%bin\Host%__host%\%__target%;%WindowsSdkDir%bin\{sdk}\%__host%;%PATH%"
set "INCLUDE=%VCToolsInstallDir%include;%WindowsSdkDir%Include\{sdk}\ucrt;%WindowsSdkDir%Include\{sdk}\um;%INCLUDE%"
set "LIB=%VCToolsInstallDir%lib\%__target%;%WindowsSdkDir%Lib\{sdk}\um\%__target%;%LIB%"
set "LIBPATH=%VCToolsInstallDir%lib\%__target%;%LIBPATH%"
echo [vcvarsall.bat] Environment initialized for: '%__target%'
for %%v in (host target wanted toolset pair) do set "__%%v="
exit /b 0

:set_architectures
set "__host=%1"
set "__target=%2"
exit /b 0

:missing_toolset
echo [ERROR:vcvars.bat] Toolset directory for version '%__wanted%' was not found.
echo [ERROR:VsDevCmd.bat] *** VsDevCmd.bat encountered errors. Environment may be incomplete and/or incorrect. ***
exit /b 1

:invalid_argument
echo [ERROR:vcvarsall.bat] Invalid argument found : %1

:usage
echo [ERROR:vcvarsall.bat] Error in script usage. The correct usage is:
echo     vcvarsall.bat [arch] [-vcvars_ver=vc_version]
exit /b 1
