<?xml version="1.0" encoding="UTF-8"?>
<testsuites xmlns:x="x"><testsuite name="a" tests="3" x:y="z">
  <properties><property name="p" value="&#10;"/></properties>
  <testcase name="b"><failure message="&lt;"><![CDATA[c]]></failure><x:more/></testcase>
  <testsuite><testcase><skipped/></testcase><testcase><error/></testcase></testsuite>
</testsuite></testsuites>
